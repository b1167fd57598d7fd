"""`bayes-shaping check`: checks advice before training."""

import argparse
import sys

from bayes_shaping.api import check_job
from bayes_shaping.commands.overrides import compose_words, job_of
from bayes_shaping.commands.playback import within
from bayes_shaping.results.console import print_table


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "bayes-shaping check",
        description="Report each expert's range, bad values, cost and power to predict returns. The exit status "
        "is 1 if any gave a bad value.",
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for train.py")
    parser.add_argument(
        "--bonus",
        metavar="FILE.py:NAME",
        help="an extra reward f(observation, action, next_observation), to test on a finite task",
    )
    parser.add_argument("--agent", help="play by this saved agent, and not at random")
    parser.add_argument("--steps", type=within(10, 10**7), default=5000, help="of play")
    options = parser.parse_intermixed_args(arguments)
    report = check_job(job_of(compose_words(options.overrides)), options.bonus, options.agent, options.steps)
    if report.experts:
        print_table(*report.table())
    print("\n".join(report.notes()) or "No bad values.")
    sys.exit(0 if report.ok else 1)
