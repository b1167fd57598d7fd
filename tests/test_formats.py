"""tests/stored holds files that a release wrote. Every later release must open them; never write them again."""

import json
import pickle
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import bayes_shaping
from bayes_shaping import InputError, ShapedReward
from bayes_shaping.advice.presses import read_log
from bayes_shaping.experiments.manifest import report

STORED = Path(__file__).parent / "stored" / "1"


def load_posterior(path):
    env = ShapedReward(gym.make("CartPole-v1"), {"upright": abs, "tilted": abs}, 0.99)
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
    with pytest.raises(InputError, match=r"episodes\.csv is damaged"):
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


def test_an_agent_whose_arrays_do_not_fit_is_refused():
    agent = bayes_shaping.load_agent(STORED / "sweep" / "job")
    agent.arrays["axes"][0, 0, 4] = 10**6
    with pytest.raises(InputError, match="damaged"):
        agent.act([4, 0, 0])
