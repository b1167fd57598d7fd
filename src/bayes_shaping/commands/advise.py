"""`bayes-shaping advise`: coach an agent while it learns."""

import argparse
import contextlib
import shlex
from pathlib import Path
from typing import Any

from bayes_shaping.commands.jobs import announce, in_view, shown
from bayes_shaping.commands.overrides import compose_words, job_of
from bayes_shaping.commands.session import KEYS, Coaching, Person
from bayes_shaping.commands.window import Window
from bayes_shaping.errors import InputError, caution
from bayes_shaping.experts.presses import Pressing, PressLog
from bayes_shaping.learners.base import EpsilonGreedy
from bayes_shaping.results.folder import Folder, claim
from bayes_shaping.results.tracking import Logger
from bayes_shaping.settings.config import section

YOU, PRESSES = "you", "presses.jsonl"


def main(arguments: list[str]) -> None:
    usual = Pressing()
    parser = argparse.ArgumentParser("bayes-shaping advise", description="Coach an agent live, with two keys.")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="as for train.py; the default is domain=platformer"
    )
    parser.add_argument(
        "--delay", nargs=2, type=float, default=usual.delay, metavar="S", help="the range of your reaction time"
    )
    parser.add_argument(
        "--half-life", type=float, default=usual.half_life, metavar="EPISODES", help="of a press's influence"
    )
    options = parser.parse_intermixed_args(arguments)
    chosen = any(override.startswith("domain=") for override in options.overrides)
    overrides = options.overrides if chosen else ["domain=platformer", *options.overrides]
    config = compose_words(overrides)
    manner = Pressing.read({"delay": options.delay, "half_life": options.half_life})
    job = job_of(config)
    directory = Path(config.hydra.run.dir)
    logger = Logger.read(section(config, "logger"), "logger")
    if job.runs != 1 or YOU in job.expert or job.steps or not isinstance(job.learner, EpsilonGreedy):
        raise InputError(
            f"advise coaches one run of a table or a DQN, for a budget of episodes, and adds you as the expert {YOU!r}."
        )
    kept = [override for override in overrides if not override.startswith("hydra.")]
    replay = shlex.join(["bayes-shaping", "train", *kept, f"+expert.{YOU}.presses={shown(directory / PRESSES)}"])
    with contextlib.ExitStack() as stack:
        coaching = Coaching(manner.delay)
        unattended, job = (
            job.model_copy(update={"expert": {**job.expert, YOU: Person(**dict(manner), session=session)}})
            for session in (None, coaching)
        )
        folder = stack.enter_context(claim(directory, job, unattended.fingerprint))
        if folder.is_finished or ((directory / PRESSES).exists() and not folder.is_resumed):
            raise InputError(f"{directory} already holds results, which are never overwritten. Choose another folder.")
        window = stack.enter_context(contextlib.closing(Window(f"Coaching {job.domain.title()}", KEYS)))
        window.notice("Getting ready. The first time takes half a minute.")
        task = stack.enter_context(contextlib.closing(job.open(visible=True)))
        tracker = stack.enter_context(logger.track(directory, None))

        def watch(folder: Folder) -> Any:
            log = PressLog(directory / PRESSES, {"half_life": manner.half_life, "replay": replay})
            coaching.start(window, folder.trainer, stack.enter_context(contextlib.closing(log)))
            print(f"Each press is saved as you make it. To run this session again:\n  {replay}", flush=True)
            return in_view(folder, tracker, keep_bar=True)

        result = folder.run(shlex.join(["bayes-shaping", "advise", *arguments]), task, watch)
        for note in result.summary["notes"]:
            caution(note)
        announce(result, directory, tracker.finish(result))
