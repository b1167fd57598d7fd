"""`bayes-shaping record`: writes demonstrations, from a saved agent or from the keyboard."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from bayes_shaping.commands.playback import open_task, parser_for, within
from bayes_shaping.commands.window import CLOSE, Status, Window
from bayes_shaping.errors import InputError
from bayes_shaping.experts.datasets import record
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.task import Moment, Task

ARROWS = {"left": "←", "right": "→", "up": "↑", "down": "↓"}


def main(arguments: list[str]) -> None:
    parser = parser_for("record", "Record demonstrations. With no agent, you play.", episodes=10)
    parser.add_argument("--out", type=Path, default=Path("demos.csv"))
    parser.add_argument("--random", type=within(0.0, 1.0), default=0.0, help="the agent's share of random actions")
    options = parser.parse_intermixed_args(arguments)
    if options.out.exists() or not options.out.parent.is_dir():
        raise InputError(f"{options.out} already exists, or its folder does not. Choose another --out.")
    by_hand = all("=" in word for word in options.words)
    agent, domain, task = open_task(options.words or ["domain=platformer"], visible=by_hand)
    with contextlib.closing(task):
        moments: Iterator[Moment]
        if agent:
            moments = task.roll(agent.policy(task, options.random, options.seed), options.seed, options.episodes)
        else:
            moments = _played(task, domain.keys, options.seed, options.episodes)
        steps = record(moments, options.out, task)
    print(f"Wrote {steps:,} steps to {options.out}" if steps else "Nothing was played, so nothing was written.")


def _played(task: Task, keys: dict[str, tuple[int, str]], seed: int, episodes: int) -> Iterator[Moment]:
    """Where actions are the sum of held keys the task runs by itself. Otherwise it waits for each key."""
    if not task.lists_actions:
        raise InputError(f"The actions {task.action_space} cannot be played from the keyboard. Record from an agent.")
    keys = keys or {str(i): (i, f"action {i}") for i in range(min(len(task.actions), 10))}
    legend = [(ARROWS.get(key, key.title()), meaning) for key, (_, meaning) in keys.items() if key]
    window = Window(f"Playing {task.name}", [*legend, ("Esc", "save and close")])
    details = dict[str, str]()
    started = False

    def choose(environment: Environment) -> int:
        nonlocal started
        tapped: list[str] = []
        while True:
            for progress in window.frames_of_step(task.steps_per_second if "" in keys or not started else 30):
                window.show(
                    task.picture(environment, progress),
                    Status("Recording" if started else "Press a key to start", details),
                )
                tapped += window.pressed()
            if CLOSE in tapped:
                raise EOFError
            down = [
                key for key in keys if key and (key in tapped or (window.holds(key) and task.steps_per_second > 10))
            ]
            if started := started or bool(down):
                if "" in keys:
                    return sum(keys[key][0] for key in ["", *down])
                if down and keys[down[0]][0] in task.legal_actions(environment):
                    return keys[down[0]][0]
                tapped = []

    with contextlib.closing(window), contextlib.suppress(EOFError):
        for moment in task.roll(choose, seed, episodes):
            details |= {"Episode": f"{moment.episode + 1} of {episodes}", "Score": f"{moment.score:,.6g}"}
            started = started and moment.action is not None
            yield moment
