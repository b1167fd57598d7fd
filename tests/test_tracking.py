import json
import re
import signal
import socket
import threading
import tomllib
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import wandb
from conftest import ROOT
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk import wandb_init
from wandb.sdk.lib.service.service_connection import WandbApiFailedError

import bayes_shaping
from bayes_shaping.experiments import dashboard
from bayes_shaping.experiments.dashboard import build
from bayes_shaping.results import tracking
from bayes_shaping.results.history import history
from bayes_shaping.results.result import Result


def records(path):
    """An offline run's file is a LevelDB log of protocol buffers, in blocks of 32 KiB."""
    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (room := -at % 32768) and room < 7:
            at += room
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pending, at = pending + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def read_back(folder):
    """The rows of a folder's only offline run."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    rows = [record.history.item for record in records(path) if record.HasField("history")]
    return pd.DataFrame([{item.key or item.nested_key[0]: json.loads(item.value_json) for item in row} for row in rows])


@pytest.mark.parametrize("runs", [1, 3])
def test_an_offline_run_holds_the_numbers_of_episodes_csv(cli, runs):
    cli("train", "episodes=40", f"runs={runs}", "hydra.run.dir=out")
    logged, by_episode = (
        read_back("out").set_index("episode"),
        pd.read_csv("out/episodes.csv").drop(columns=["seed", "step"]).groupby("episode"),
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


def job(lengths, episodes=100, runs=None, test_every=1):
    """The result of runs with these numbers of rows. An episode scores its number plus 1,000 times its seed."""
    seeds, numbers = np.repeat(range(len(lengths)), lengths), np.concatenate([np.arange(1, n + 1) for n in lengths])
    scores = numbers + 1000.0 * seeds
    tests = np.where(numbers % test_every, np.nan, scores)
    summary = {
        "condition": {"domain": "mine", "learner": "q", "protocol": "safe"},
        "settings": {"seed": 0, "runs": runs or len(lengths)},
        **{"runs": len(lengths), "episodes": episodes, "score": "test_return", "experts": []},
        "unfinished": [seed for seed, rows in enumerate(lengths) if rows < episodes],
        **dict.fromkeys(["env_steps", "gradient_steps", "train_seconds"], 1),
    }
    return Result({"seed": seeds, "episode": numbers, "train_return": scores, "test_return": tests}, summary, {})


def track(folder, name="wandb"):
    return tracking.Logger.named("logger", {"name": name, "project": "test"} if name == "wandb" else name).track(
        folder, None
    )


class Service:
    """Stands in for W&B online, and for the clock. Offline runs are real."""

    def __init__(self):
        self.rows, self.exits, self.axes, self.now = {}, [], {}, 0.0
        self.down, self.interrupt_at, self.real_init = False, None, wandb.init

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def init(self, **options):
        if options["mode"] == "offline":
            return self.real_init(**options)
        assert options["resume"] == "allow"
        rows = self.rows.setdefault(options["id"], [])

        def log(row):
            if len(rows) == self.interrupt_at:
                self.interrupt_at = None
                raise KeyboardInterrupt
            rows.append(row)

        def finish(exit_code=0):
            if not self.down:
                return self.exits.append(exit_code)
            self.sleep(options["settings"].finish_timeout or np.inf)
            if options["settings"].finish_timeout_raises:
                raise TimeoutError("Timed out finishing run.")

        summary = {key: value for row in rows for key, value in row.items()}
        define = lambda name, step_metric: self.axes.update({name: step_metric})  # noqa: E731
        return SimpleNamespace(log=log, finish=finish, summary=summary, define_metric=define, url="the run's page")

    def column(self, key):
        (rows,) = self.rows.values()
        return [row[key] for row in rows if key in row]


@pytest.fixture
def service(monkeypatch):
    service = Service()
    monkeypatch.setattr(wandb, "init", service.init)
    monkeypatch.setattr(tracking.Wandb, "modes", lambda self: ["online", "offline"])
    monkeypatch.setattr(tracking, "time", service)
    monkeypatch.setattr(tracking, "_recent_calls", deque(maxlen=tracking.CALLS_A_MINUTE))
    return service


@pytest.mark.parametrize("name", ["none", "wandb"])
def test_offline_an_update_does_nothing(tmp_path, name):
    asked = []
    with track(tmp_path, name) as tracker:
        tracker.update(lambda: asked.append(True))
    assert not asked and not list(tmp_path.iterdir())


def test_one_run_is_shown_as_it_trains_and_each_episode_is_logged_once(service, tmp_path):
    with track(tmp_path) as tracker:
        for rows in (0, 30, 30, 28, 70):
            tracker.update(lambda rows=rows: job([rows]))
        assert service.column("test_return") == list(range(1, 71))
        assert tracker.finish(job([100])) == "W&B: the run's page"
    with track(tmp_path) as tracker:
        assert tracker.finish(job([100])) is None
    assert service.column("episode") == service.column("test_return") == list(range(1, 101)) and service.exits == [0]


def test_several_runs_are_shown_by_seed_and_end_with_their_means(service, tmp_path):
    with track(tmp_path) as tracker:
        tracker.update(lambda: job([40, 7], 40, runs=12))
        assert service.column("seed_test_return/1") == list(range(1001, 1008)) and not service.column("episode")
        tracker.update(lambda: job([40] * 12, 40))
        tracker.finish(job([40] * 12, 40))
    assert service.column(service.axes["seed_test_return/1"]) == list(range(1, 41))
    assert service.column("seed_test_return/9") and not service.column("seed_test_return/10")
    assert service.column("test_return") == list(range(5501, 5541))


@pytest.mark.parametrize("runs", [1, 20])
def test_a_long_job_is_thinned_and_never_waits_for_its_own_calls(service, tmp_path, runs):
    with track(tmp_path) as tracker:
        tracker.update(lambda: job([4000] * runs, 5000))
        tracker.finish(job([5000] * runs, 5000))
    (rows,), episodes = service.rows.values(), service.column("episode")
    assert (len(rows), episodes[0], episodes[-1], service.now) == (1000, 1, 5000, 0)


def test_the_jobs_of_one_process_share_the_rate(service, tmp_path):
    for name in "abc":
        with track(tmp_path / name) as tracker:
            tracker.update(lambda: job([500], 1000))
            tracker.finish(job([1000], 1000))
    assert service.now == 120 and [len(rows) for rows in service.rows.values()] == [1000] * 3


def test_a_job_on_slurm_logs_without_sleeping(service, cli, monkeypatch):
    """The job runs here, with the settings that it would have on the cluster."""
    from hydra._internal.core_plugins.basic_launcher import BasicLauncher

    from bayes_shaping.commands import launchers

    def launch_here(launcher, batch, first):
        return [each.return_value for each in BasicLauncher.launch(launcher, batch, first)]

    monkeypatch.setattr(launchers, "_on_submitit", launch_here)
    cli("train", "-m", "episodes=1000", "hydra/launcher=submitit_slurm")
    assert len(service.column("episode")) == 1000 and service.now == 0


def test_episodes_with_no_test_have_no_cell_and_thinning_keeps_the_tests(service, tmp_path):
    with track(tmp_path) as tracker:
        tracker.update(lambda: job([3333], 7000, test_every=100))
        tracker.finish(job([7000], 7000, test_every=100))
    assert service.column("test_return") == list(range(100, 7001, 100))
    assert 900 < len(service.column("train_return")) <= 1000


def test_an_interrupted_upload_is_not_finished_and_resumes_as_the_same_run(service, tmp_path):
    service.interrupt_at = 60
    with pytest.raises(KeyboardInterrupt), track(tmp_path) as tracker:
        tracker.finish(job([100]))
    with track(tmp_path) as tracker:
        tracker.finish(job([100]))
    assert service.exits == [1, 0] and service.column("episode") == list(range(1, 101))


def test_an_interrupted_offline_run_leaves_no_twin(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), track(tmp_path) as tracker:
        patch.setattr(tracking, "history", lambda *_: signal.raise_signal(signal.SIGINT))
        tracker.finish(job([100]))
    with track(tmp_path) as tracker:
        tracker.finish(job([100]))
    assert len(read_back(tmp_path)) == 100


def test_an_outage_after_init_is_a_bounded_wait_and_then_offline(service, tmp_path):
    with track(tmp_path) as tracker:
        tracker.update(lambda: job([10]))
        service.down = True
        line = tracker.finish(job([100]))
    (run_id,) = service.rows
    assert "Timed out" in line and line.endswith(run_id) and service.now == 20 and len(read_back(tmp_path)) == 100


def test_a_failed_init_is_not_repeated_by_updates_and_frees_its_id_for_the_offline_run(service, tmp_path, monkeypatch):
    tries = []

    def init(**options):  # always offline, but the "online" tries fail where a refusal by the service would
        tries.append(options["mode"])
        with monkeypatch.context() as patch:
            if options["mode"] == "online":
                patch.setattr(wandb_init.ProtobufErrorHandler, "to_exception", lambda _: wandb.Error("refused"))
            return service.real_init(**options | {"mode": "offline"})

    monkeypatch.setattr(wandb, "init", init)
    with track(tmp_path) as tracker:
        for get_result in (lambda: 1 / 0, lambda: job([10]), lambda: job([20])):
            tracker.update(get_result)
        assert "refused" in tracker.finish(job([100]))
    assert tries == ["online", "online", "offline"] and len(read_back(tmp_path)) == 100


def test_leaving_does_not_wait_for_a_slow_init(service, tmp_path, monkeypatch):
    started, answered = threading.Event(), threading.Event()

    def init(**options):
        started.set()
        answered.wait(30)
        return service.init(**options)

    monkeypatch.setattr(wandb, "init", init)
    with track(tmp_path) as tracker:
        thread = threading.Thread(target=tracker.update, args=[lambda: job([10])])
        thread.start()
        started.wait(30)
    assert thread.is_alive()
    answered.set()
    thread.join()
    assert service.exits == [1]


def test_each_job_is_its_own_run_and_holds_no_host_name(process, tmp_path):
    env = {"WANDB_RUN_ID": "leftover"}
    sweep = process("train", "-m", "seed=0,1", "episodes=2", "hydra.sweep.dir=out", env=env)
    files = list(tmp_path.glob("out/*/wandb/offline-run-*/*.wandb"))
    assert sweep.returncode == 0 and len({file.name for file in files} - {"run-leftover.wandb"}) == 2
    assert [record.run.host for record in records(files[0]) if record.HasField("run")] == [""]
    if len(host := socket.gethostname()) > 7:  # a short name could occur by chance
        assert host.encode() not in files[0].read_bytes()


@pytest.fixture
def sweep_agent(monkeypatch):
    """As `wandb agent` starts each run."""
    for name, value in {"SWEEP_ID": "search", "RUN_ID": "trial", "PROJECT": "theirs", "ENTITY": "team"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    wandb.teardown()
    yield
    wandb.teardown()


def test_a_sweeps_agent_chooses_the_run_even_for_a_job_that_was_logged_before(tmp_path, request):
    with track(tmp_path) as tracker:
        tracker.finish(job([3]))
    request.getfixturevalue("sweep_agent")
    with track(tmp_path) as tracker:
        tracker.finish(job([3]))
    (path,) = tmp_path.glob("wandb/offline-run-*/run-trial.wandb")
    run = next(record.run for record in records(path) if record.HasField("run"))
    assert (run.project, run.entity, run.sweep_id) == ("theirs", "team", "search")
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 2  # another run is never removed


def test_the_run_that_a_sweeps_function_opened_is_used_and_left_open(tmp_path, sweep_agent):
    with wandb.init(dir=tmp_path, settings=wandb.Settings(**tracking._PRIVATE)) as run:
        with track(tmp_path / "out") as tracker:
            tracker.finish(job([3]))
        run.log({"test_return": -1})
    assert list(read_back(tmp_path).test_return) == [1, 2, 3, -1]


def test_a_refused_dashboard_is_a_short_error(cli, monkeypatch):
    def refuse(workspace):
        raise WandbApiFailedError("permission denied\nat length")

    monkeypatch.setattr(dashboard, "wants_online", lambda: True)
    monkeypatch.setattr("wandb_workspaces.workspaces.Workspace.save", refuse)
    assert cli("dashboard", "--entity", "me", fails=True) == "Error: W&B refused the workspace: permission denied"


def test_the_dashboard_filters_by_the_key_under_which_wandb_stores_the_protocol(cli):
    from wandb_workspaces.expr import groupby_str_to_key

    cli("dashboard", "--json", "workspace.json")
    assert f'"name": "{groupby_str_to_key("config.protocol.name").name}"' in Path("workspace.json").read_text()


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
            result = bayes_shaping.train(domain, learner=learner, protocol="paper", episodes=1)
            logged |= set(history(result, np.array([1]))[0])
    assert {metric for section in sections for panel in section.panels for metric in panel.y} <= logged
    cli("dashboard", "--json", "workspace.json")
    assert "cartpole-dqn/weight_guess" in Path("workspace.json").read_text() and "wandb login" in cli(
        "dashboard", fails=True
    )


def test_the_lowest_constraints_are_the_floors_in_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra if ">=" in line]
    floors = dict(re.match(r"([\w-]+).*?>=([\d.]+)", line).groups() for line in project["dependencies"] + extras)
    lowest, usual = (
        dict(re.findall(r"^([\w-]+)==([\d.]+)", (ROOT / name).read_text(), re.MULTILINE))
        for name in ("constraints-lowest.txt", "constraints.txt")
    )
    assert lowest == floors | {"torch": usual["torch"]}
