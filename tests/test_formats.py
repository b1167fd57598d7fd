"""tests/stored holds files that a release wrote. Every later release must open them; never write them again."""

import json
import os
import pickle
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

import bayes_shaping
from bayes_shaping import InputError, ShapedReward
from bayes_shaping.api import make_job
from bayes_shaping.comparison.files import RoundLog
from bayes_shaping.experiments.manifest import Manifest, report
from bayes_shaping.experts.datasets import read_steps
from bayes_shaping.experts.presses import read_log
from bayes_shaping.persistence.state import members
from bayes_shaping.sb3 import Advice
from bayes_shaping.settings.config import choices
from bayes_shaping.shaping.saved_posterior import posterior_as_json
from bayes_shaping.shaping.wrappers import make_shaper
from bayes_shaping.tasks.task import Task

STORED = Path(__file__).parent / "stored" / "1"


def load_posterior(path):
    env = ShapedReward(gym.make("CartPole-v1"), {"upright": sum, "tilted": max}, 0.99)
    env.load_posterior(path)
    return env


READERS = {
    "sweep/job/summary.json": lambda path: bayes_shaping.load(path.parent),
    "sweep/job/episodes.csv": lambda path: bayes_shaping.load(path.parent),
    "sweep/sweep-comparison.json": report,
    "network.npz": bayes_shaping.load_agent,
    "posterior.json": load_posterior,
    "presses.jsonl": read_log,
}


def test_format_1_opens(tmp_path):
    result = bayes_shaping.load(STORED / "sweep" / "job")
    assert result.episodes.shape == (30, 11) and result.episodes.test_steps.iloc[-1] == 22
    assert result.agent.value([4, 0, 0]) == pytest.approx(-22, abs=1)
    network = bayes_shaping.load_agent(STORED / "network.npz")
    assert [network.act(np.array([0, 0, 0.1 * side, side])) for side in (-1, 1)] == [0, 1]
    assert load_posterior(STORED / "posterior.json").weights == {"upright": 1, "tilted": 0}
    assert read_log(STORED / "presses.jsonl")[1].tolist() == [[20, 1, 3, 12], [41, -1, 3, 12]]
    assert len(report(STORED / "sweep" / "sweep-comparison.json", tmp_path)) == 2
    demonstrated = bayes_shaping.check("gridworld", {"d": {"demonstrations": STORED / "demos.csv"}}, steps=10)
    assert demonstrated.experts["d"].high == 1


def test_a_regional_posterior_of_format_1_opens_and_goes_on_learning():
    experts = {"upright": lambda seen: -abs(seen[2]), "tilted": lambda seen: abs(seen[2])}
    posterior = {"name": "regional", "dimensions": [2], "stripes": 2, "bounds": [None, None, [-0.2, 0.2], None]}
    env = ShapedReward(gym.make("CartPole-v1"), experts, 0.99, posterior)
    env.load_posterior(STORED / "regional.json")
    stored = json.loads((STORED / "regional.json").read_text())["state"]
    assert env.coefficients.tolist() == stored["coefficients"]
    env.reset(seed=0)
    while not env.step(0)[2]:
        pass
    assert env.weights == {"upright": 1, "tilted": 0} and env.coefficients.tolist() != stored["coefficients"]


def test_format_2_opens():
    result = bayes_shaping.load(STORED.with_name("2") / "ppo")
    assert result.episodes.train_steps.sum() == 995 and result.curves().shape == (1, 200)
    assert [result.agent.act(np.array([0, 0, 0.1 * side, side])) for side in (-1, 1)] == [0, 1]


def test_posteriors_of_format_2_open():
    path = STORED.with_name("2") / "posterior.json"
    assert load_posterior(path).coefficients.tolist() == json.loads(path.read_text())["state"]["coefficients"]
    advice = Advice({"upright": lambda seen: -abs(seen[2])}, resume=STORED.with_name("2") / "ppo.advice.npz")
    PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8, n_epochs=1, device="cpu").learn(8, advice)
    assert advice.result.episodes.train_steps.sum() > 8000 and advice.report["trust"]["upright"] > 0.9


def test_a_stored_comparison_and_checkpoint_open():
    folder = STORED.with_name("2")
    found = bayes_shaping.Comparison.read(folder / "comparison" / "comparison.json")
    assert (found.experts["opt"].verdict, found.keep) == ("helps", ["opt"])
    assert RoundLog.read(folder / "comparison" / "rounds.json").rounds
    assert len(bayes_shaping.load(folder / "killed").episodes) == 20


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    "damage", [lambda data: data[:40], lambda data: b"", lambda data: b"\x80\xff" * 99, lambda data: b"[]\n"]
)
def test_a_damaged_file_is_named(name, damage, tmp_path):
    path = shutil.copytree(STORED, tmp_path / "copy") / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=path.name):
        READERS[name](path)


@pytest.mark.parametrize("cut", [3, 400])
def test_a_half_written_table_is_not_read_as_whole(cut, tmp_path):
    path = shutil.copytree(STORED, tmp_path / "copy") / "sweep/job/episodes.csv"
    path.write_bytes(path.read_bytes()[:-cut])
    with pytest.raises(InputError, match=r"episodes\.csv( is damaged|, row 28)"):
        bayes_shaping.load(path.parent)


@pytest.mark.parametrize("name", [name for name in READERS if not name.endswith(".csv")])
def test_a_newer_file_is_named(name, tmp_path):
    path = shutil.copytree(STORED, tmp_path / "copy") / name
    if path.suffix == ".npz":
        agent = bayes_shaping.load_agent(path)
        agent.about["format_version"] = 99
        agent.save(path)
    else:
        path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(InputError, match=f"{path.name} has format 99"):
        READERS[name](path)


def test_loading_runs_no_code_from_the_file(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "objects.npz", about=np.array([Touches()]))
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(Touches()))
    for name in ("objects.npz", "pickle.npz"):
        with pytest.raises(InputError, match=name):
            bayes_shaping.load_agent(tmp_path / name)
    manifest = shutil.copytree(STORED, tmp_path / "copy") / "sweep/sweep-comparison.json"
    experiment = {"name": "regions", "_target_": "os.mkdir", "path": str(tmp_path / "ran")}
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "experiment": experiment}))
    with pytest.raises(InputError):
        report(manifest)
    assert not (tmp_path / "ran").exists()


def test_an_agent_whose_arrays_do_not_fit_is_refused(tmp_path):
    agent = bayes_shaping.load_agent(STORED / "sweep" / "job")
    agent.arrays["axes"][0, 0, 4] = 10**6
    agent.save(tmp_path / "edited.npz")
    with pytest.raises(InputError, match=r"edited\.npz is damaged"):
        bayes_shaping.load_agent(tmp_path / "edited.npz")


@pytest.mark.parametrize(
    ("field", "edit"),
    [
        ("stripes.axes", lambda axes: None),
        ("stripes.axes", lambda axes: np.full(np.shape(axes), 1e7).tolist()),
        ("coefficients", lambda values: [None, *values[1:]]),
        ("chosen.boundary", lambda _: 10**6),
        ("now.episodes", lambda _: "many"),
    ],
)
def test_a_posterior_with_a_damaged_field_names_it(field, edit, tmp_path):
    env = ShapedReward(gym.make("CartPole-v1"), {"a": sum}, 0.99, {"name": "regional", "dimensions": [2]})
    env.save_posterior(path := tmp_path / "p.json")
    content = json.loads(path.read_text())
    content["state"][field] = edit(content["state"][field])
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"damaged: state.{field}"):
        env.load_posterior(path)


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}])
def test_episodes_that_a_spreadsheet_has_sorted_give_the_same_result(style, tmp_path):
    result = bayes_shaping.train("gridworld", runs=3, episodes=20, output=tmp_path)
    result.episodes.sort_values("episode").to_csv(tmp_path / "episodes.csv", index=False, **style)
    assert bayes_shaping.load(tmp_path).episodes.equals(result.episodes)


def use(name, path):
    """Open a file, and do with it what users do."""
    opened = READERS_AND_USERS[name](path)
    if name == "network.npz":
        assert np.isfinite(opened.action_values(np.zeros(4))).all()
    elif name == "posterior.json":
        opened.reset(seed=0)
        assert all(np.isfinite(opened.step(0)[1]) for _ in range(12))
    elif name.startswith("sweep/job"):
        assert np.isfinite(opened.curves()).all() and repr(opened) and opened.agent.act([4, 0, 0]) in range(4)


def spoil(content, rng):
    """One value somewhere inside is removed or replaced."""
    odd = [None, "x", -1, 0, 10**30, 1e308, float("nan"), [], {}, [[1]], True, 0.5]
    if not isinstance(content, dict | list) or not content:
        return odd[rng.integers(len(odd))]
    key = list(content if isinstance(content, dict) else range(len(content)))[rng.integers(len(content))]
    if (chance := rng.random()) < 0.15:
        del content[key]
    else:
        content[key] = spoil(content[key] if chance > 0.35 else None, rng)
    return content


def mangle(path, rng):
    if path.suffix == ".npz" and rng.random() < 0.8:
        arrays = dict(np.load(path))
        name = list(arrays)[rng.integers(len(arrays))]
        if name == "about":
            arrays[name] = json.dumps(spoil(json.loads(arrays[name].item()), rng)).encode()
        else:
            was, flat = arrays.pop(name), rng.choice([np.nan, np.inf, -5, 1e9, 0.5])
            changed = np.where(rng.random(was.shape) < 0.3, flat, was)
            options = [changed, changed, was.T, was.ravel()[1:], was[None], np.array("x"), np.zeros(0), None]
            if (new := options[rng.integers(len(options))]) is not None:
                arrays[name] = new
        np.savez(path, **arrays)
    elif path.suffix == ".json" and rng.random() < 0.8:
        path.write_text(json.dumps(spoil(json.loads(path.read_text()), rng)))
    else:
        data = bytearray(path.read_bytes())
        at = rng.integers(len(data))
        data[at : at + rng.integers(4)] = (
            rng.choice(list(b'09,.-e"\n{x\0\xff'), rng.integers(3)).astype(np.uint8).tobytes()
        )
        path.write_bytes(data)


READERS_AND_USERS = {
    **READERS,
    "sweep/job/agents/seed_0.npz": lambda path: bayes_shaping.load(path.parents[1]),
    "sweep/sweep-comparison.json": Manifest.read,
    "demos.csv": lambda path: read_steps(path, make_job("gridworld").open()),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS_AND_USERS)
def test_a_damaged_file_gives_a_usable_result_or_a_short_error(name, tmp_path):
    """FUZZ=5000 makes it longer."""
    path, refused = shutil.copytree(STORED, tmp_path / "copy") / name, 0
    whole, tries = path.read_bytes(), int(os.environ.get("FUZZ", 100))
    for seed in range(tries):
        path.write_bytes(whole)
        mangle(path, np.random.default_rng(seed))
        try:
            use(name, path)
        except InputError as error:
            assert len(str(error)) < 600
            refused += 1
    assert refused > tries / 10


@pytest.mark.parametrize("name", [*choices("posterior"), "tilted"])
def test_a_posteriors_declared_format_holds_all_that_it_learns(name):
    task = Task("", gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2), 0.9, 100)
    shaper = make_shaper(task, {"a": abs, "b": sum}, name.replace("tilted", "calibrated"), name == "tilted")
    arrays = [value for _, value in members(shaper.posterior_state) if isinstance(value, np.ndarray)]
    learned = sum(array.size for array in arrays if array.dtype.kind == "f" or not array.ndim)
    stored = posterior_as_json(shaper)["state"]
    assert sum(map(np.size, stored.values())) == learned and not any("variables" in key for key in stored)
