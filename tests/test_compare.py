import csv
import json
import re
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import verdicts
from scipy import stats
from test_tracking import read_back

import bayes_shaping
from bayes_shaping.comparison import design, intervals, rounds, running, wording
from bayes_shaping.comparison.effects import Estimate, measure, worth_keeping
from bayes_shaping.comparison.scores import Scores
from bayes_shaping.comparison.study import FRESH, conduct
from bayes_shaping.results import console
from bayes_shaping.results.result import locked
from bayes_shaping.training.trainer import Trainer

QUICK = "episodes=60", "threads=1", "logger=none", "hydra.run.dir=out"
DIES_IN_ITS_THIRD_JOB = """
import os, signal
from bayes_shaping.commands.main import main
from bayes_shaping.training.trainer import Trainer

turns = iter([Trainer.train, Trainer.train, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)])
Trainer.train = lambda *arguments, **options: next(turns)(*arguments, **options)
main()
"""


def flat(scores):
    """Runs whose test return never changes."""
    column = np.asarray(scores, float)[:, None]
    return Scores(column[:, 0], column[:, 0], column, np.ones_like(column), np.ones_like(column))


def simulate(names, score, runs=48, minutes=None, width=1, log=None):
    """The whole procedure, where `score(subset, seeds)` stands for training. Gives the study and the batches."""
    trained = []

    def train(batches):
        trained.extend(batches)
        return [flat(score(batch.subset, batch.seeds)) for batch in batches]

    budget = rounds.Budget(runs=runs, minutes=minutes, tolerance=0)
    return conduct(names, 0, rounds.Rounds(budget, train, width, [] if log is None else log, lambda: None)), trained


def with_noise(value, spread=0.01):
    def score(subset, seeds):
        rngs = [np.random.default_rng([seed, *"".join(sorted(subset)).encode()]) for seed in seeds]
        return [value(subset) + spread * rng.normal() for rng in rngs]

    return score


def answer(folder):
    content = json.loads(Path(folder, "comparison.json").read_text())
    return {key: value for key, value in content.items() if key not in ("seconds", "command")}


# The mean of each is 0.
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(size=n) - np.exp(0.5),
    "heavy tails": lambda rng, n: rng.standard_t(2, n),
    "solved or not": lambda rng, n: (rng.random(n) < 0.5) - 0.5,
    "rare collapse": lambda rng, n: 1 - 10 * (rng.random(n) < 0.1) + 0.01 * rng.normal(size=n),
}


def misses(noise, effect, repeats=200):
    rng = np.random.default_rng(0)

    def score(subset, seeds):
        return effect * len(subset) + NOISES[noise](rng, len(seeds))

    found = [simulate(["a"], score)[0].overall for _ in range(repeats)]
    return sum(not each.low <= effect <= each.high for each in found)


@pytest.mark.parametrize("effect", [0, 0.5])
@pytest.mark.parametrize("noise", NOISES)
def test_intervals_cover_the_effect_however_the_comparison_stops(noise, effect):
    assert misses(noise, effect) <= 10


def test_peeking_at_ordinary_intervals_would_not_do(monkeypatch):
    monkeypatch.setattr(intervals, "error_at", lambda seeds: 0.05)
    monkeypatch.setattr(intervals, "UNSEEN", 0)
    assert misses("normal", 0) > 20


@pytest.mark.parametrize(("unseen", "holds"), [(intervals.UNSEEN, True), (0, False)])
def test_intervals_allow_for_advice_that_fails_too_rarely_to_be_seen(unseen, holds, monkeypatch):
    monkeypatch.setattr(intervals, "UNSEEN", unseen)
    rng = np.random.default_rng(0)

    def score(subset, seeds):
        return len(subset) * (rng.random(len(seeds)) < 0.9) + 0.01 * rng.normal(size=len(seeds))

    found = [simulate(["a"], score)[0].overall for _ in range(100)]
    assert (sum(each.low <= 0.9 <= each.high for each in found) >= 95) == holds


def test_all_the_looks_together_spend_no_more_than_the_stated_error():
    assert intervals.looks(50) == [4, 6, 8, 12, 16, 24, 32, 48, 50]
    assert 0.049 < sum(map(intervals.error_at, intervals.looks(100_000))) < 0.05


def test_an_interval_is_scipys_unless_the_differences_agree_too_well():
    advised, unadvised = np.array([3.0, 9, 4, 1, 8, 2]), np.array([5.0, 1, 4, 6, 2, 3])
    expected = stats.ttest_rel(advised, unadvised).confidence_interval(1 - 0.008)
    assert intervals.paired_interval(advised, unadvised) == pytest.approx((1, *expected))
    assert intervals.paired_interval(unadvised + 1, unadvised) == (1, -2, 4)


def test_real_advice_that_only_moves_the_random_draws_is_unclear():
    settings = {"episodes": 10, "max_steps": 1, "runs": 8, "threads": 1}
    found = verdicts.repeated(20, verdicts.Arms, {"shuffle": verdicts.shuffle}, **settings)
    assert not any(each.overall.identical for each in found)
    assert sum(each.overall.verdict != "unclear" for each in found) <= 1


def test_real_effects_are_those_that_train_gives():
    experts, settings = ["opt", "good", "neg"], {"episodes": 60, "threads": 1}
    found = bayes_shaping.compare("gridworld", experts, runs=24, **settings)
    for name, (truth, _) in verdicts.true_effects("gridworld", experts, 100, **settings).items():
        assert verdicts.effect_of(found, name).low < truth < verdicts.effect_of(found, name).high
    assert (found.overall.verdict, found.experts["opt"].verdict) == ("helps", "helps")
    scores = [
        bayes_shaping.train("gridworld", given, runs=found.seeds, **settings).curves("test_return")
        for given in (experts, [])
    ]
    assert found.overall.effect == pytest.approx(np.mean(scores[0] - scores[1]))
    assert found.overall.final.effect == pytest.approx(np.mean((scores[0] - scores[1])[:, -6:]))


def test_a_budget_in_steps_with_rare_tests_is_drawn_against_steps():
    found = bayes_shaping.compare("gridworld", ["opt"], steps=10_000, test_every=3, runs=8, threads=1)
    assert (found.overall.verdict, found.axis, found.curves[0].at[-1]) == ("helps", "step", 10_000)


def test_steps_saved_are_those_to_nearly_the_final_score_without_advice():
    def rising(curve):
        curves, steps = np.tile(curve, (4, 1)), np.tile([100, 200, 300, 400], (4, 1))
        return Scores(curves.mean(1), curves[:, -1], curves, steps, steps)

    fast, slow, stuck = (frozenset(name) for name in "abc")
    sample = {fast: rising([0, 9.6, 12, 12]), slow: rising([0, 2, 9.4, 10]), stuck: rising([0, 0, 0, 0])}
    assert measure(sample, [(fast, slow)]).steps_saved == 200
    never, nothing = measure(sample, [(stuck, slow)]), measure(sample, [(fast, stuck)])
    assert (never.target, never.steps_saved, nothing.target) == (9.5, None, None)


@pytest.mark.parametrize(("count", "subsets"), [(1, 2), (2, 4), (3, 8), (4, 10), (50, 102)])
def test_the_design_is_balanced_and_grows_with_the_number_of_experts(count, subsets):
    names = [f"e{i}" for i in range(count)]
    trained = design.subsets(names)
    assert len(trained) == subsets
    pairs = design.pairs("e0", trained)
    assert pairs and all(2 * sum(other in without for _, without in pairs) == len(pairs) for other in names[1:])


def test_experts_that_say_the_same_all_get_credit_and_an_idle_one_gets_none():
    study, trained = simulate(list("abcde"), with_noise(lambda s: bool(s & set("abc")) - 0.4 * ("e" in s)))
    assert [each.effect for each in study.experts.values()] == pytest.approx([0.5, 0.5, 0.5, 0, -0.4], abs=0.01)
    assert [each.verdict for each in study.experts.values()] == ["helps"] * 3 + ["unclear", "harms"]
    assert study.keep == set("abc") and study.confirmation.claim.verdict == "helps"
    assert {batch.seeds[0] for batch in trained if batch.subset == study.keep} == {FRESH}


def test_two_experts_that_are_a_trap_together_are_not_both_kept():
    value = {"": 0, "a": 1, "b": 0.8, "ab": 0.5}
    study, _ = simulate(["a", "b"], with_noise(lambda subset: value["".join(sorted(subset))]))
    assert [each.verdict for each in study.experts.values()] == ["helps", "helps"] and study.keep == {"a"}


def test_luck_on_the_first_seeds_is_not_confirmed():
    study, _ = simulate(["a"], lambda subset, seeds: [len(subset) * (seed < FRESH) for seed in seeds])
    assert (study.overall.verdict, study.confirmation.claim.verdict) == ("helps", "unclear")


def test_the_answer_does_not_depend_on_the_number_of_cores():
    score = with_noise(len, spread=0.5)
    (narrow, _), (wide, trained) = simulate(["a"], score), simulate(["a"], score, width=32)
    assert narrow.overall == wide.overall and narrow.confirmation == wide.confirmation
    assert {len(batch.seeds) for batch in trained} == {32} and len(narrow.sample[design.NONE].mean) < 32


def test_the_minutes_bound_the_rounds_and_leave_time_to_confirm(monkeypatch):
    clock, log = [0.0], []
    monkeypatch.setattr(rounds, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))

    def slow(subset, seeds):
        clock[0] += 10 * len(seeds)
        return with_noise(lambda subset: "a" in subset)(subset, seeds)

    study, _ = simulate(["a", "b"], slow, minutes=9, log=log)
    assert (study.stopped, len(study.sample[design.NONE].mean), study.confirmation.seeds) == ("minutes", 8, 4)
    assert clock[0] == 440
    again, _ = simulate(["a", "b"], slow, minutes=9, log=log)
    assert (again.experts, again.confirmation) == (study.experts, study.confirmation)
    hurried, _ = simulate(["a", "b"], slow, minutes=0.1)
    assert len(hurried.sample[design.NONE].mean) == 4 and hurried.confirmation is None


def test_advice_that_does_nothing_is_not_kept_when_the_time_runs_out():
    score = with_noise(lambda subset: len(subset) / 3, spread=0.001)
    study, _ = simulate(list("abcdefghij"), lambda subset, seeds: score(subset - set("hij"), seeds), runs=4)
    study.experts.update({name: study.experts[name].model_copy(update={"low": -1.0}) for name in "abcdefg"})
    assert study.overall.verdict == "helps" and not any(each.verdict == "helps" for each in study.experts.values())
    assert worth_keeping(study.sample, study.overall, study.experts) == set("abcdefg")


def test_a_comparison_that_cannot_keep_to_its_minutes_says_so_in_its_first_job_and_logs_its_progress(monkeypatch):
    said, logged = threading.Event(), threading.Event()
    lines = []

    def hear(event):
        return lambda line, **_: (lines.append(line), "Starting" in line or event.set())

    def waits(state):
        assert said.wait(300) and logged.wait(300)
        return 0

    monkeypatch.setattr(running, "caution", hear(said))
    monkeypatch.setattr(console, "print", hear(logged), raising=False)
    monkeypatch.setattr(console, "LOG_SECONDS", 0.01)
    found = bayes_shaping.compare("gridworld", {"a": waits}, episodes=2, minutes=1e-6, threads=1)
    assert sum("cannot keep to minutes=1e-06" in line for line in lines) == 1 and found.seeds == 4
    assert any("Seeds 1–4: 0 of 8 runs" in line for line in lines)


def test_names_that_could_be_read_as_others_are_quoted(tmp_path):
    bayes_shaping.compare("gridworld", dict.fromkeys(["a", "b", "a+b"], sum), episodes=2, runs=4, output=tmp_path)
    labels = {row["experts"] for row in csv.DictReader((tmp_path / "runs.csv").open())}
    assert len(labels) == 8 and {"a+b", '"a+b"', 'a+b+"a+b"'} < labels


def test_advice_that_changes_nothing_stops_early():
    found = bayes_shaping.compare("gridworld", ["zero"], episodes=60)
    assert (found.overall.verdict, found.stopped, found.seeds, found.keep) == ("unclear", "settled", 16, [])
    assert "No seed's score was changed by zero" in str(found)


def test_the_ends_of_an_interval_show_their_side_of_zero():
    assert wording.interval(Estimate(effect=1234.56, low=1100, high=1369)) == "+1,235 [+1,100, +1,369]"
    assert wording.interval(Estimate(effect=50, low=0.04, high=99.96)) == "+50.00 [+0.04, +99.96]"


@pytest.mark.parametrize("prior", ["posterior.prior=[3,2]", "+posterior.prior={opt:2}"])
def test_the_printed_command_trains_what_was_kept(cli, prior):
    printed = cli("compare", "expert=[neg,opt]", prior, "runs=8", *QUICK)
    assert "Keep opt. Confirmed" in printed
    cli(*shlex.split(re.search("bayes-shaping (train .*)", printed)[1]), "hydra.run.dir=kept")
    kept, (job,) = bayes_shaping.load("kept"), Path("out/jobs").glob("opt-*/seeds_0-3")
    assert kept.summary["settings"]["posterior"]["prior"] == [2] and list(kept.weights) == ["opt"]
    assert (kept.curves()[0] == bayes_shaping.load(job).curves()[0]).all()


def test_names_stay_text_and_the_printed_call_runs(tmp_path):
    odd = "=1+1 $\\frac$ [bold]'/.."
    experts = {odd: verdicts.taxi_experts()["route"], "no advice": lambda state: 0}
    found = bayes_shaping.compare("Taxi-v4", experts, episodes=600, runs=8, output=tmp_path)
    assert found.keep == [odd] and odd in str(found)
    for name in ("effects.csv", "runs.csv"):
        assert "'" + odd in [row[0] for row in csv.reader((tmp_path / name).open())]
    assert list(eval(found.command).weights) == [odd]
    assert {path.parents[2].name for path in tmp_path.rglob("summary.json")} == {"jobs"}


def test_a_folder_is_reused_extended_redrawn_and_logged_as_one_run(cli, monkeypatch):
    words = "compare", "expert=[opt,rand]", "episodes=60", "threads=1"
    cli(*words, "runs=8", "logger=none", "hydra.run.dir=whole")
    assert "raise runs and repeat" in cli(*words, "runs=4", "logger=none", "hydra.run.dir=out")
    assert "wandb sync" in cli(*words, "runs=8", "hydra.run.dir=out")
    assert answer("out") == answer("whole") and len(list(Path("out").rglob("*.wandb"))) == 1
    assert read_back("out")["test_return/no advice"].dropna().tolist() == answer("out")["curves"][1]["mean"]
    monkeypatch.setattr(Trainer, "train", None)
    cli(*words, "runs=8", "hydra.run.dir=out")
    picture = Path("out/verdict.png").read_bytes()
    assert "The advice" in cli("plot", "out", "--out", "again") and Path("again/verdict.png").read_bytes() == picture
    assert "other settings" in cli(*words, "learner.lr=0.1", "hydra.run.dir=out", fails=True)
    with locked(Path("out")):
        assert "Another command" in cli(*words, "hydra.run.dir=out", fails=True)
    Path("out/comparison.json").write_text(json.dumps({**answer("out"), "format_version": 2}))
    assert "Upgrade" in cli("plot", "out", fails=True)


def test_a_killed_comparison_goes_on_to_the_same_answer_under_a_launcher(cli, tmp_path):
    words = "compare", "expert=[opt]", "episodes=60", "runs=6", "logger=none"
    killed = subprocess.run([sys.executable, "-c", DIES_IN_ITS_THIRD_JOB, *words, "threads=1", "hydra.run.dir=out"])
    assert killed.returncode == -signal.SIGKILL
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/jobs/*/*/summary.json")}
    cli(*words, "hydra.run.dir=out", "hydra/launcher=joblib", "hydra.launcher.n_jobs=1")
    cli(*words, "hydra.run.dir=whole")
    assert answer("out") == answer("whole") and all(path.stat().st_mtime_ns == at for path, at in done.items())
    assert len(done) == 2 < len(list(tmp_path.glob("out/jobs/*/*/summary.json")))


@pytest.mark.parametrize(
    ("word", "error"),
    [
        ("expert=[]", "no advice to compare"),
        ("runs=3", "runs=3: input should be greater than or equal to 4"),
        ("learner=q,sarsa", "one value for each key"),
        ("posterior.prior=[1,2]", "has 2 numbers"),
    ],
)
def test_bad_input_gets_a_short_error(cli, word, error):
    assert error in cli("compare", word, *QUICK, fails=True)
    assert not Path("out/rounds.json").exists()


def test_train_points_to_compare_and_the_two_have_one_default_budget(cli):
    assert "bayes-shaping compare" in cli("train", *QUICK)
    budget = re.findall(r"^(\w+): ([\d.]+)", (verdicts.TAXI.parents[1] / "conf/compare.yaml").read_text(), re.M)
    assert {key: float(value) for key, value in budget} | {"output": None} == bayes_shaping.compare.__kwdefaults__
