"""The proving ground: compiled tasks on which an experiment with PPO's advice takes minutes.

    cd benchmarks; python -m ground [--parts | --scales] [--families maze,door] [--seed 0] [--runs 10]

Tune on seeds from 1,000. The tables in the manual, and the guard's stored curves, are from seed 0.
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from bayes_shaping.experiments.base import markdown_table
from bayes_shaping.experiments.intervals import change_in_final, regret_ratio
from ground.conditions import BONUS, MIXED, NONE, PLAUSIBLE, TWO, WRONG, applies, train
from ground.families import FAMILIES
from ground.parts import PARTS

GUARD_CURVES = Path(__file__).with_name("guard.npz")  # by "family/condition", from seed 0
SCALES = 0.01, 0.03, 0.1
INTRODUCTION = """# The proving ground

`make ground` trains {runs} paired runs of each, from seed {seed}. [The race](../race.md#the-proving-ground) describes
the columns. Brackets hold 95% bootstrap intervals over runs.
"""


def curves_of(name, seed, runs, condition, without=None, **options):
    with PARTS[without]() if without else contextlib.nullcontext():
        return train(name, condition, seed, runs, **options).curves()


def measure(options, columns):
    """`columns` give the arguments of `curves_of`. Returns each one's test curves, by family."""
    cells = [(column, name) for column in columns for name in options.families]
    cells = [(column, name) for column, name in cells if applies(name, columns[column]["condition"])]
    calls = (delayed(curves_of)(name, options.seed, options.runs, **columns[column]) for column, name in cells)
    found = {column: {} for column in columns}
    for (column, name), curves in zip(cells, Parallel(-1, batch_size=1)(calls), strict=True):
        found[column][name] = curves
    return found


def ratio(ours, theirs, names=FAMILIES):
    names = [name for name in names if name in ours and name in theirs]
    regrets = [[FAMILIES[name].best - curves[name].mean(1) for name in names] for curves in (ours, theirs)]
    return "{:.2f} [{:.2f}, {:.2f}]".format(*regret_ratio(*regrets)) if names else ""


def stored_guard(options):
    with np.load(GUARD_CURVES) as stored:
        seeds = slice(options.seed, options.seed + options.runs)
        if seeds.stop > len(stored[f"maze/{MIXED}"]):
            return {}
        return {
            f"the guard, {kind}": {name: stored[f"{name}/{kind}"][seeds] for name in options.families}
            for kind in (MIXED, WRONG)
        }


def show(title, header, rows):
    print(f"\n## {title}\n\n{markdown_table(header, rows)}", end="")


def baselines(options):
    found = measure(options, {each: {"condition": each} for each in (NONE, MIXED, WRONG, PLAUSIBLE, TWO, BONUS)})
    none, found = found.pop(NONE), found | stored_guard(options)
    print(INTRODUCTION.format(**vars(options)), end="")
    rows = [[name, *(ratio(curves, none, [name]) for curves in found.values())] for name in none]
    rows.append(["**Geometric mean**", *(ratio(curves, none) for curves in found.values())])
    rows.append(["**Mixed, as a share of it**", "", "", *(ratio(found[MIXED], c) for c in list(found.values())[2:6])])
    rows[-1] += [""] * (len(rows[0]) - len(rows[-1]))
    show("Regret, as a share of that with no advice", ["Family", *found], rows)
    rows = []
    for name in none:
        scale = FAMILIES[name].best - FAMILIES[name].worst
        rows.append([name, *(change_in_final(found[kind][name], none[name], scale) for kind in (MIXED, WRONG))])
    show("Change in the final score, as a share of the family's range", ["Family", MIXED, WRONG], rows)


def parts(options):
    kinds = MIXED, WRONG
    columns = {(part, kind): {"condition": kind, "without": part} for part in (None, *PARTS) for kind in kinds}
    found = measure(options, columns)
    rows = [[part, *(ratio(found[part, kind], found[None, kind]) for kind in kinds)] for part in PARTS]
    show("Regret without a part, as a share of that with it", ["Part", *kinds], rows)


def scales(options):
    columns = {scale: {"condition": BONUS, "bonus_scale": scale} for scale in SCALES}
    found = measure(options, columns | {NONE: {"condition": NONE}})
    rows = [[str(scale), ratio(found[scale], found[NONE])] for scale in SCALES]
    show("The fixed bonus's regret, as a share of that with no advice", ["Scale", BONUS], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", dest="table", action="store_const", const=parts, default=baselines)
    parser.add_argument("--scales", dest="table", action="store_const", const=scales)
    parser.add_argument("--families", type=lambda names: names.split(","), default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=10)
    chosen = parser.parse_args()
    if unknown := set(chosen.families) - set(FAMILIES):
        parser.error(f"There is no family {min(unknown)!r}. Choose from: {', '.join(FAMILIES)}.")
    chosen.table(chosen)
