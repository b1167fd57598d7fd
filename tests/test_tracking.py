import json
from pathlib import Path

import pandas as pd
import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

import bayes_shaping
from bayes_shaping.commands.dashboard import build
from bayes_shaping.results import tracking


def read_back(folder):
    """An offline run's rows. Its file is a LevelDB log of protocol buffers, in blocks of 32 KiB."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    data, at, pending, rows = path.read_bytes(), 7, b"", []
    while at + 7 <= len(data):
        if (room := -at % 32768) and room < 7:
            at += room
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pending, at = pending + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            record, pending = Record.FromString(pending), b""
            if record.HasField("history"):
                rows.append(
                    {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
                )
    return pd.DataFrame(rows)


@pytest.mark.parametrize("runs", [1, 3])
def test_an_offline_run_holds_the_numbers_of_episodes_csv(cli, runs):
    cli("train", "episodes=40", f"runs={runs}", "hydra.run.dir=out")
    logged, by_episode = (
        read_back("out").set_index("episode"),
        pd.read_csv("out/episodes.csv").drop(columns="seed").groupby("episode"),
    )
    assert logged[list(by_episode.mean())].to_numpy() == pytest.approx(by_episode.mean().to_numpy())
    if runs > 1:
        assert logged[[f"se/{name}" for name in by_episode.mean()]].to_numpy() == pytest.approx(
            by_episode.sem().to_numpy()
        )


def test_with_no_login_it_is_offline_and_never_prompts(process, tmp_path):
    # Any connection would go to a closed port on this machine.
    env = {"WANDB_MODE": None, "WANDB_API_KEY": None, "HOME": str(tmp_path), "WANDB_BASE_URL": "http://127.0.0.1:9"}
    job = process("train", "episodes=2", "hydra.run.dir=out", env=env, input="")
    assert job.returncode == 0 and job.stdout.count("wandb sync") == 1 and len(read_back(tmp_path / "out")) == 2


def test_a_login_means_online_unless_the_user_says_otherwise(tmp_path):
    import subprocess
    import sys

    code = "from bayes_shaping.results.tracking import Logger; print(Logger.named('logger', 'wandb').modes())"
    env = {"HOME": str(tmp_path), "WANDB_API_KEY": "a" * 40, "WANDB_BASE_URL": "http://127.0.0.1:9"}
    modes = [
        subprocess.check_output([sys.executable, "-c", code], env=env | more, text=True)
        for more in ({}, {"WANDB_MODE": "offline"})
    ]
    assert modes == ["['online', 'offline']\n", "['offline']\n"]


def test_a_failure_of_wandb_loses_nothing(cli, monkeypatch):
    def refuse(**settings):
        raise wandb.errors.CommError("the service is down")

    monkeypatch.setattr(wandb, "init", refuse)
    assert "the service is down" in cli("train", "episodes=2", "hydra.run.dir=out")
    assert bayes_shaping.load("out").summary["complete"] and Path("out/curves.png").exists()


def test_long_runs_are_thinned_and_online_calls_are_paced(monkeypatch):
    rows = tracking.history(bayes_shaping.train("gridworld", episodes=5000), 1000)
    assert (len(rows), rows[0]["episode"], rows[-1]["episode"]) == (1000, 1, 5000)
    clock = [0.0]
    monkeypatch.setattr(
        tracking,
        "time",
        type("Clock", (), {"monotonic": lambda: clock[0], "sleep": lambda s: clock.append(clock.pop() + s)}),
    )
    for _ in range(2500):
        tracking._wait_for_turn(1000)
    assert clock == [120]


def test_the_dashboards_panels_show_metrics_that_are_logged(cli):
    sections = build("someone", "project").sections
    assert [(section.name, len(section.panels)) for section in sections] == [
        ("Figure 1", 3),
        ("Figure 2", 3),
        ("Figure 3", 6),
    ]
    logged = set()
    for domain in ("gridworld", "cartpole"):
        for learner in ("q", "sarsa", "dqn"):
            logged |= set(
                tracking.history(bayes_shaping.train(domain, learner=learner, protocol="paper", episodes=1), 10)[0]
            )
    assert {metric for section in sections for panel in section.panels for metric in panel.y} <= logged
    cli("dashboard", "--json", "workspace.json")
    assert "cartpole-dqn/weight_guess" in Path("workspace.json").read_text() and "wandb login" in cli(
        "dashboard", fails=True
    )
