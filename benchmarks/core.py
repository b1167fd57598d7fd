"""The compiled loop and the DQN kernel, beside their peers."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
import plain
from gymnasium.wrappers import TimeLimit
from measure import gradient_steps_of, print_table, seconds, trained, trainer_for

from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.vectors import LANES, fma, load, splat, store
from bayes_shaping.domains.environment import BuiltInEnv
from bayes_shaping.learners.dqn import Dqn
from bayes_shaping.persistence.tables import write_table
from bayes_shaping.results.collecting import collect, header_of
from bayes_shaping.results.result import Result
from bayes_shaping.results.tracking import Logger
from bayes_shaping.training.run import Run

PAIR = 2 * LANES


def tabular():
    rows = []
    for learner, settings in {"q": {}, "sarsa": {"episodes": 400, "lr": 0.36, "sarsa": True}}.items():
        theirs = seconds(lambda settings=settings: [plain.gridworld(seed, **settings) for seed in range(5)]) / 5
        ours = trained("gridworld", learner=learner, runs=100).seconds / 100
        rows.append([learner, f"{1e3 * ours:.2f}", f"{1e3 * theirs:.0f}", f"{theirs / ours:.0f}x"])
    print_table(["gridworld, five experts", "ours, ms a run", "NumPy, ms a run", "ratio"], rows)
    rows = []
    for runs in (100, 1000):
        trainer = trained("gridworld", runs=runs, repeats=1)
        result = Result(*collect(header_of(trainer, ""), trainer.run_results, trainer.seconds))
        with tempfile.TemporaryDirectory() as name:
            folder, logger = Path(name), Logger.named("logger", {"name": "wandb", "project": "benchmark"})
            steps = [
                lambda: write_table(folder / "episodes.csv", result.columns),  # noqa: B023
                lambda: [agent.save(folder / f"{seed}.npz") for seed, agent in result.agents.items()],  # noqa: B023
                lambda: result.plot(folder / "curves.png"),  # noqa: B023
                lambda: logger.track(Path(tempfile.mkdtemp(dir=folder)), None).finish(result),  # noqa: B023
            ]
            rows.append([str(runs), f"{trainer.seconds:.3f}", *(f"{seconds(step):.3f}" for step in steps)])
    print_table(["runs", "training, s", "episodes.csv", "agents", "picture", "W&B"], rows)


def threads():
    rows = []
    for domain, learner, runs in [("gridworld", "q", 1000), ("cartpole", "dqn", 40)]:
        one, two = (trained(domain, learner=learner, runs=runs, threads=n).seconds for n in (1, 2))
        rows.append([f"{domain} {learner}", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x"])
    print_table(["job", "one thread, s", "two threads, s", "ratio"], rows)


def command():
    script = Path(__file__).parents[1] / "train.py"
    imports = "import hydra, numba, gymnasium, pyarrow.csv, wandb, rich.progress, matplotlib.figure, joblib, pydantic"
    imports += "; import os; os._exit(0)"  # without the time to exit
    with tempfile.TemporaryDirectory() as folder:
        bare, whole = (
            seconds(lambda c=c: subprocess.run([sys.executable, *c], cwd=folder, capture_output=True, check=True), 5)
            for c in (["-c", imports], [script])
        )
    print_table(["python train.py, s", "its imports", "added"], [[f"{x:.2f}" for x in (whole, bare, whole - bare)]])


def _chains(memory, repeats):
    a = load(memory, 0, splat(np.float32(0), PAIR))
    b, c, d, e, f = a + a, a * a, a - a, a / (a + a), a * (a + a)
    x = load(memory, 32, a)
    for _ in range(repeats):
        a, b, c, d, e, f = fma(a, x, x), fma(b, x, x), fma(c, x, x), fma(d, x, x), fma(e, x, x), fma(f, x, x)
    store(memory, 64, a + b + c + d + e + f)


def peak_multiply_adds():
    """What one core can do in a second, from independent chains of fused multiply-adds."""
    memory, repeats = np.full(128, 0.5, np.float32), 20_000_000
    chains = compile_for(_chains, memory, repeats)
    return 12 * LANES * repeats / seconds(lambda: chains(memory, repeats))


def _batches(learner, mix, count):
    for _ in range(count):
        learner.train(mix)


def dqn():
    peak, rows = peak_multiply_adds(), []
    for domain, inputs, actions in [("cartpole", 4, 2), ("gridworld", 16, 4)]:
        trainer = trained(domain, learner="dqn", runs=10)
        learner, gamma, run = trainer.job.learner, trainer.task.gamma, trainer.runner.make(0)
        compile_for(Run.train, run)(run)
        whole, widths = trainer.seconds / gradient_steps_of(trainer), [inputs, *learner.hidden, actions]
        arguments = run.agent, run.stream.rewards.mix, 20_000
        batches = compile_for(_batches, *arguments)
        alone = seconds(lambda: batches(*arguments)) / (20_000 * learner.epochs)  # noqa: B023
        sb3_whole, sb3_alone = peers.stable_baselines(
            TimeLimit(BuiltInEnv(trainer.job.domain), trainer.task.max_steps), learner, gamma, 600
        )
        jax, sizes = peers.jax_vmapped(widths, learner, gamma), [n * m for n, m in itertools.pairwise(widths)]
        # Forward, weight gradients, deltas (none for the inputs), and the successors once a batch.
        limit = learner.batch * ((3 + 1 / learner.epochs) * sum(sizes) - sizes[0]) / peak
        for name, ours, sb3 in [("whole training", whole, sb3_whole), ("updates alone", alone, sb3_alone)]:
            times = [f"{1e6 * x:.3g}" for x in (ours, sb3, jax)]
            rows.append(
                [f"{domain}, {name}", *times, f"{sb3 / ours:.0f}x", f"{jax / ours:.1f}x", f"{limit / ours:.0%}"]
            )
    print_table(["µs a gradient step", "ours", "SB3", "JAX", "over SB3", "over JAX", "of the limit"], rows)
    print(f"The limit is {peak / 1e9:.0f} billion multiply-adds a second.\n")


def _steps(network, repeats):
    for _ in range(repeats):
        network.evaluate(2 * len(network.targets))
        network.fit(len(network.targets))


def shapes():
    rng, rows, batches = np.random.default_rng(0), [], (8, 32, 100, 256)
    for width in (8, 24, 64, 100, 256, 512):
        rows.append([str(width)])
        for batch in batches:
            times = []
            for backend in ("auto", "torch"):
                settings = {"name": "dqn", "hidden": [width, width], "batch": batch, "backend": backend}
                network = Dqn.named("learner", settings).network_for(trainer_for("cartpole").task, 8, 4, rng)
                network.inputs[:, :8] = rng.normal(size=(len(network.inputs), 8))
                network.targets[:, :4] = rng.normal(size=(len(network.targets), 4))
                steps = compile_for(_steps, network, 0)
                times.append(seconds(lambda: steps(network, 50)) / 50)  # noqa: B023
            rows[-1].append(f"{1e6 * times[0]:.1f} ({times[1] / times[0]:.1f}x)")
    print_table(["width: µs a step (over torch)", *(f"batch {batch}" for batch in batches)], rows)
