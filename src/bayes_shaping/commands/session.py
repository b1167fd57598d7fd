"""A person as an expert. The training loop calls in at each step, and the window sets its pace."""

import time
from typing import Any

import numpy as np
from pydantic import Field

from bayes_shaping.arrays import Array
from bayes_shaping.commands.window import CLOSE, FRAMES_PER_SECOND, PRESS_SECONDS, Status, Window
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import part
from bayes_shaping.experts.actions import ActionAdvice, AskPython
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.presses import Pressing, PressLog, lags
from bayes_shaping.training.trainer import Trainer

KEYS = [
    ("↑", "good"),
    ("↓", "bad"),
    ("Space", "pause"),
    ("← →", "speed"),
    ("Enter", "train alone for a while"),
    ("Esc", "finish alone"),
]
SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8)


class Coaching:
    def __init__(self, delay: tuple[float, float]) -> None:
        self.delay = delay
        self.step = -1
        self.speed = SPEEDS.index(1)
        self.paused = False
        self.closed = False
        self.alone_until = 0
        self.presses: list[tuple[float, float]] = []
        self.lags = (1, 1)
        self.total = 0.0
        self.drawn = 0.0

    def start(self, window: Window, trainer: Trainer, log: PressLog) -> None:
        self.window = window
        self.trainer = trainer
        self.log = log

    @property
    def run(self) -> Any:
        return self.trainer.running[self.trainer.job.seed][0]

    def take_step(self) -> float:
        """Show the step that has just been taken. Returns the sum of the presses made meanwhile."""
        if self.step < 0:  # a session that goes on from a checkpoint does not start at 0
            self.step = int(self.run.episode_log.steps)
        earlier = self.log.earlier
        self.total = 0.0
        if len(earlier) and self.step <= earlier[-1, 0]:
            for _, value, nearest, farthest in earlier[earlier[:, 0] == self.step]:
                self.total = self.total + value
                self.lags = (int(nearest), int(farthest))
        elif self.is_alone() and not self.closed and time.monotonic() > self.drawn + 1 / FRAMES_PER_SECOND:
            self.frame(1.0)
        elif not self.is_alone():
            for progress in self.window.frames_of_step(self.pace()):
                self.frame(progress)
                while self.paused:
                    self.frame(progress)
                if self.is_alone():
                    break
        self.step += 1
        return self.total

    def is_alone(self) -> bool:
        return self.closed or self.run.episode_log.episodes < self.alone_until

    def pace(self) -> float:
        return self.trainer.task.steps_per_second * SPEEDS[self.speed]

    def frame(self, progress: float) -> None:
        picture = self.trainer.task.picture(self.run.environment, progress)
        self.drawn = time.monotonic()
        self.window.show(picture, self.status(), wait=not self.is_alone())
        for key in list(self.window.pressed()):
            self.handle(key)

    def handle(self, key: str) -> None:
        if key in ("up", "down") and not self.is_alone():
            nearest, farthest = lags(self.delay, self.pace())
            value = 1.0 if key == "up" else -1.0
            self.lags = (max(nearest, 1), max(farthest, 1))
            self.log.add(self.step, value, *self.lags)
            self.total += value
            self.presses.append((time.monotonic(), value))
        elif key in ("left", "right"):
            self.speed = min(max(self.speed + (1 if key == "right" else -1), 0), len(SPEEDS) - 1)
        elif key == "space":
            self.paused = not self.paused and not self.is_alone()
        elif key in ("return", "enter"):
            further = int(self.run.episode_log.episodes) + max(1, self.run.scheduled_episodes // 10)
            self.alone_until = 0 if self.is_alone() else further
            self.paused = False
        elif key == CLOSE and not self.closed:
            self.closed = True
            self.paused = False
            self.window.close()

    def status(self) -> Status:
        trainer = self.trainer
        now = time.monotonic()
        run = self.run
        done = int(run.episode_log.episodes)
        kinds = trainer.job.posterior.reports
        log = run.episode_log.table
        recent = log.page[max(log.row - 9, 0) : log.row + 1, 0]
        details = {
            "Episode": f"{done + 1:,} of {run.scheduled_episodes:,}",
            "Score": f"{run.episode_log.score:,.6g}",
            "Mean of last 10": f"{recent.mean():,.4g}" if len(recent) else "–",
            "Speed": "full" if self.is_alone() else f"{SPEEDS[self.speed]:g}×",
            "Presses": f"{len(self.presses):,}",
        }
        trust = dict(zip(trainer.runner.advisers.names, run.steerer.report[1], strict=True))
        trust |= zip(
            trainer.runner.potentials.names, run.stream.posterior_state.report[int("trust" in kinds)], strict=True
        )
        mode = "Training alone" if self.is_alone() else "Paused" if self.paused else "Coaching"
        return Status(
            mode, details, trust, [(now - at, v) for at, v in self.presses[-200:] if now - at < PRESS_SECONDS]
        )


@part
class Keys(AskPython):
    lags: Array


class Person(Pressing):
    session: Any = Field(exclude=True)

    def build(self, problem: Problem) -> ActionAdvice:
        answer = np.zeros(1)
        lags = np.zeros(2, np.int64)

        def take_step(action: int) -> None:
            answer[0] = self.session.take_step()
            lags[:] = self.session.lags

        keys = Keys(PythonCall(take_step), answer, lags)
        return ActionAdvice(
            "feedback", lambda context, candidates, rng: keys, calls_python=True, half_life=self.half_life
        )
