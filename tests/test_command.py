import ast
import json
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, command_line
from PIL import Image

import bayes_shaping
from bayes_shaping.api import make_job
from bayes_shaping.commands.overrides import compose_words, job_of
from bayes_shaping.settings.config import choices

QUICK = ("episodes=5", "logger=none")


def test_train_py_leaves_its_results_under_outputs(tmp_path):
    code = f"import runpy, sys; runpy.run_path({str(ROOT / 'train.py')!r}, run_name='__main__')"
    code += "; assert 'torch' not in sys.modules"
    output = subprocess.run(
        [sys.executable, "-c", code, "runs=2", "episodes=7"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    (folder,) = tmp_path.glob("outputs/*/*")
    table, summary = pd.read_csv(folder / "episodes.csv"), json.loads((folder / "summary.json").read_text())
    experts = ["opt", "good", "zero", "rand", "neg"]
    scores = ["seed", "episode", "train_return", "shaped_return", "train_steps", "test_return", "test_steps"]
    assert list(table) == [*scores, "step"] + [f"{kind}_{name}" for kind in ("weight", "alpha") for name in experts]
    assert table.episode.tolist() == [*range(1, 8)] * 2
    assert summary["env_steps"] == table.train_steps.sum() + table.test_steps.sum()
    assert summary["command"] == "python train.py runs=2 episodes=7" and summary["format_version"] == 3
    assert Image.open(folder / "curves.png").width > 800
    assert "14/14 episodes" in output.stderr and "wandb sync outputs/" in output.stdout and folder.name in output.stdout


@pytest.mark.parametrize("domain", choices("domain"))
@pytest.mark.parametrize("learner", ["q", "dqn", "q_lambda"])
def test_python_and_hydra_compose_the_same_job(domain, learner):
    assert (
        make_job(domain, learner=learner).settings()
        == job_of(compose_words([f"domain={domain}", f"learner={learner}"])).settings()
    )


@pytest.mark.parametrize(
    ("domain", "learner", "episodes", "lr"),
    [
        ("gridworld", "q", 350, 0.4),
        ("gridworld", "sarsa", 400, 0.36),
        ("gridworld", "dqn", 125, 0.001),
        ("cartpole", "q", 300, 0.5),
        ("cartpole", "sarsa", 300, 0.5),
        ("cartpole", "dqn", 200, 0.0005),
    ],
)
def test_each_pair_gets_its_published_settings(domain, learner, episodes, lr):
    job = job_of(compose_words([f"domain={domain}", f"learner={learner}"]))
    assert (job.episodes, job.learner.lr, job.posterior.name, job.protocol.name) == (episodes, lr, "bmc", "safe")


def test_every_tuned_file_names_a_real_pair():
    assert set(choices("tuned")) <= {
        f"{domain}_{learner}" for domain in choices("domain") for learner in choices("learner")
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("runz=3", "runz is not a setting"),
        ("learner.lrr=1", "learner.lrr is not a setting"),
        ("+learner.lrr=1", "did you mean lr?"),
        ("+lerner=q", "lerner is not a setting"),
        ("learner=qq", "no learner named 'qq'"),
        ("expert=optt", "no expert named 'optt'"),
        ("expert=net", "'net' cannot be used: it is for domain=cartpole"),
        ("expert.optt.scale=2", "expert.optt is not among"),
        ("runs=0", "runs=0"),
        ("seed=-1", "seed=-1"),
        ("episodes=many", "episodes='many'"),
        ("domain.gamma=1.5", "domain.gamma=1.5"),
        ("domain=cartpole learner.gamma=1", "learner.gamma=1.0 must not be above"),
        ("posterior.prior=[1,2]", "posterior.prior has 2 numbers"),
        ("domain=gym", "needs a task"),
        ("domain=gym domain.id=Taxi-v3", "Taxi-v4"),
        ("+expert.a.function=none.py:f", "no file none.py"),
        ("+expert.a.function=math:nothing", "nothing named nothing"),
        ("+expert.a$b.function=math:fabs", "'a$b' cannot be used"),
        ("+expert.a.b.function=math:fabs", "'a.b' cannot be used"),
        ("hydra.run.dir=/dev/null/results", "/dev/null/results"),
        ("expert=opt,good", "Ambiguous"),
        ("-m runs=0", "runs=0"),
    ],
)
def test_bad_input_gets_a_short_error(cli, words, cause):
    message = cli("train", *words.split(), fails=True)
    assert cause in message and len(message) < 330 and "\n" not in message


def test_earlier_results_are_never_overwritten(cli):
    cli("train", *QUICK, "hydra.run.dir=out")
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert "never overwritten" in cli("train", *QUICK, "seed=1", "hydra.run.dir=out", fails=True)
    with pytest.raises(bayes_shaping.InputError, match="never overwritten"):
        bayes_shaping.train("gridworld", output="out")
    assert before == {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def test_help_lists_the_groups_and_every_command_has_its_own(cli):
    assert all(word in cli("train", "--help") for word in ("posterior: bandit", "cartpole", "figure1", "epsilon_decay"))
    assert all(
        "usage" in cli(command, "--help") for command in ("plot", "check", "record", "advise", "watch", "dashboard")
    )


def test_a_users_task_and_function_at_paths_with_spaces_and_accents(cli):
    Path("mes idées").mkdir()
    Path("mes idées/helper.py").write_text("SEVEN = 7\n")
    Path("mes idées/hints.py").write_text("from helper import SEVEN\ndef near(state):\n    return SEVEN\n")
    Path("my_task.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'gymnasium.envs.toy_text:CliffWalkingEnv')\n"
    )
    words = (
        "domain=gym",
        "domain.id=my_task:Mine-v0",
        "+expert.near.function=mes idées/hints.py:near",
        "expert.near.scale=100",
    )
    cli("train", *words, "posterior=uniform", "episodes=1", "domain.max_steps=4", "hydra.run.dir=résultats (1)")
    table = pd.read_csv("résultats (1)/episodes.csv")
    assert table.shaped_return[0] - table.train_return[0] == pytest.approx(4 * -0.01 * 700)
    assert "curves.png" in cli("plot", "résultats (1)")
    assert "would import code" in cli("watch", "résultats (1)", "--gif", "a.gif", fails=True)


def test_odd_names_stay_plain_text(tmp_path):
    names = ["two words", "a.b", r"$\frac{$", "=1+1", 'comma, "quote"', "_hidden", "[red]", "совет"]
    result = bayes_shaping.train("FrozenLake-v1", {name: lambda s: s for name in names}, episodes=3, output=tmp_path)
    assert [column for column in pd.read_csv(tmp_path / "episodes.csv") if column.startswith("weight_")] == [
        f"weight_{n}" for n in names
    ]
    assert list(bayes_shaping.load(tmp_path).weights) == names
    assert [text.get_text().replace(r"\$", "$") for text in result.plot().axes[1].get_legend().texts] == names


def test_check_reports_each_expert_and_a_loop(cli):
    taxi = ROOT / "examples" / "taxi.py"
    words = "domain=gym", "domain.id=Taxi-v4", f"+expert.route.function={taxi}:route", "--steps", 300
    output = cli("check", *words, "--bonus", f"{taxi}:reward_for_approaching")
    assert "route, as a potential: the optimal actions are unchanged" in output and "pays +1 a lap" in output
    report = bayes_shaping.check("cartpole", steps=1000).experts
    assert report["guess"].predicts_returns > 0.5 > abs(report["rand"].predicts_returns) and report["guess"].high <= 20


def test_watch_saves_a_gif(cli):
    cli("train", "logger=none", "hydra.run.dir=out")
    assert "return -22 in 22 steps" in cli("watch", "out", "--gif", "agent.gif", "--episodes", 1)
    assert Image.open("agent.gif").n_frames == 23


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))


def test_input_past_the_limits_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(2**32)
    (tmp_path / "job").mkdir()
    os.link(tmp_path / "huge.csv", tmp_path / "job" / "summary.json")
    code = """
import bayes_shaping as b
for attempt in [
    lambda: b.train("cartpole", learner={"bins": 1000}),
    lambda: b.train("cartpole", learner={"name": "dqn", "hidden": [10**6] * 2}),
    lambda: b.train("cartpole", learner={"name": "dqn", "memory": 10**9}, episodes=10**6),
    lambda: b.train("cartpole", episodes=10**9),
    lambda: b.train("cartpole", {str(i): abs for i in range(10**5)}),
    lambda: b.train("cartpole", {"d": {"demonstrations": "huge.csv"}}),
    lambda: b.load("job"),
]:
    try:
        attempt()
    except b.InputError as error:
        print(error)
"""
    lines = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, text=True, preexec_fn=capped
    ).splitlines()
    assert len(lines) == 7 and all("limit" in line for line in lines)


@pytest.fixture
def copied_package(tmp_path):
    """The environment in which a copy of the package, with a cold cache, is the one imported."""
    shutil.copytree(
        ROOT / "src" / "bayes_shaping", tmp_path / "src" / "bayes_shaping", ignore=shutil.ignore_patterns("__pycache__")
    )
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    return {"PYTHONPATH": str(tmp_path / "src")}


def test_two_commands_share_a_cold_cache_and_editing_a_kernel_invalidates_it(tmp_path, copied_package, process):
    jobs = [
        subprocess.Popen(
            command_line("train", *QUICK, f"hydra.run.dir={name}"), cwd=tmp_path, env={**os.environ, **copied_package}
        )
        for name in ("a", "b")
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    warm = process("train", *QUICK, "hydra.run.dir=c", env={**copied_package, "NUMBA_DEBUG_CACHE": "1"})
    assert "data loaded" in warm.stdout and "data saved" not in warm.stdout
    assert len({(tmp_path / name / "episodes.csv").read_bytes() for name in "abc"}) == 1
    shaping = tmp_path / "src" / "bayes_shaping" / "shaping" / "stream.py"
    shaping.write_text(shaping.read_text().replace("return gamma * next_potential - potential", "return 0.0"))
    process("train", *QUICK, "hydra.run.dir=d", env=copied_package)
    table = pd.read_csv(tmp_path / "d" / "episodes.csv")
    assert table.shaped_return.equals(table.train_return)


def test_every_constant_that_compiled_code_reads_comes_from_a_file_in_the_caches_key():
    from bayes_shaping.compiler.cache import kernel_sources

    sources, root = kernel_sources(), ROOT / "src"
    for path, text in sources.items():
        if path.parent.name == "sb3":  # its run is never compiled
            continue
        tree = ast.parse(text)
        compiled = [
            node for node in tree.body if re.match("part|kernel", ast.unparse(getattr(node, "decorator_list", [])))
        ]
        used = {
            node.id for each in compiled for node in ast.walk(each) if isinstance(node, ast.Name) and node.id.isupper()
        }
        for node in tree.body:
            if isinstance(node, ast.ImportFrom) and used & {alias.name for alias in node.names}:
                assert (root / node.module.replace(".", "/")).with_suffix(".py") in sources, (path, node.module)
    assert len(sources) > 30


def test_it_runs_where_no_cache_or_home_can_be_written(tmp_path, copied_package, process):
    for folder in (tmp_path / "src").rglob("*/"):
        if folder.is_dir():
            (folder / "__pycache__").touch()  # a file in its place stops even root
    nowhere = {"HOME": "/dev/null", "XDG_CACHE_HOME": None, "XDG_CONFIG_HOME": None, "NUMBA_CACHE_DIR": None}
    job = process("train", "episodes=5", "expert=[]", "hydra.run.dir=out", env={**copied_package, **nowhere})
    assert job.returncode == 0 and "Traceback" not in job.stderr
    assert bayes_shaping.load(tmp_path / "out").summary["complete"]
