"""What checkpoints and the boundary cost, and how soon a signal is answered."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import print_table, seconds, trainer_for
from outside import Idle

from bayes_shaping.tasks import boundary
from bayes_shaping.training.checkpoints import Checkpoints

JOBS = {
    "gridworld, q, 3,000 runs": {"task": "gridworld", "runs": 3000},
    "CartPole-v1, dqn": {"task": "CartPole-v1", "learner": "dqn", "steps": 300_000},
    "Pendulum-v1, ppo": {"task": "Pendulum-v1", "learner": "ppo", "steps": 600_000},
}
COMMANDS = {
    "gridworld, q, on threads": "runs=100000 episodes=100",
    "Acrobot-v1, dqn": "domain=gym domain.id=Acrobot-v1 learner=dqn episodes=100000",
    "Pendulum-v1, ppo, in two processes": "domain=gym domain.id=Pendulum-v1 learner=ppo steps=100000000 runs=2",
}


class Timed(Checkpoints):
    spent = 0.0

    def keep_state(self, *arguments):
        self.spent += seconds(lambda: Checkpoints.keep_state(self, *arguments), 1)

    def keep_run_results(self, *arguments):
        self.spent += seconds(lambda: Checkpoints.keep_run_results(self, *arguments), 1)


def checkpoints():
    rows = []
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            trainer, kept = trainer_for(**job), Timed(Path(folder))
            kept.begin({})
            trainer.resume_from(kept)
            trainer.train()
        rows.append([name, f"{trainer.seconds:.1f}", f"{kept.spent / trainer.seconds:.1%}"])
    print_table(["job", "training, s", "in checkpoints"], rows)
    env, rounds = Idle(None), range(100_000)
    coordinates, vector, _ = trainer_for(lambda: Idle(9), learner="dqn").task.coordinates, np.zeros(5), env.reset()
    step = env.step(0)

    def checked():
        for _ in rounds:
            coordinates.encode(boundary.read_step(step)[0], vector)

    def copied():
        for _ in rounds:
            vector[:] = step[0]

    print(f"The boundary adds {10 * (seconds(checked) - seconds(copied)):.2f} µs a step.\n")


def signals():
    rows = []
    for name, words in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [Path(sys.executable).with_name("bayes-shaping"), "train", *words.split(), "hydra.run.dir=out"]
            job = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while job.poll() is None and not list(Path(folder).glob("out/checkpoint/*.npz")):
                time.sleep(0.1)
            time.sleep(1)
            start = time.time()
            job.send_signal(signal.SIGTERM)
            job.wait()
            written = Path(folder, "out", "summary.json").stat().st_mtime
            rows.append([name, f"{written - start:.2f}", f"{time.time() - start:.2f}"])
    print_table(["seconds after SIGTERM", "results on disk", "exit"], rows)
