"""`bayes-shaping watch`: shows a trained agent, in a window or as a GIF."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from bayes_shaping.commands.playback import open_task, parser_for, within
from bayes_shaping.commands.window import CLOSE, Status, Window
from bayes_shaping.errors import InputError
from bayes_shaping.persistence import storage
from bayes_shaping.tasks.task import Moment, Task


def main(arguments: list[str]) -> None:
    parser = parser_for("watch", "Show a trained agent acting greedily.", episodes=3)
    parser.add_argument("--gif", type=Path, help="save this file, and open no window")
    parser.add_argument("--frames", type=within(1, 5000), default=600, help="the most that the GIF may hold")
    options = parser.parse_intermixed_args(arguments)
    if options.gif and options.gif.exists():
        raise InputError(f"{options.gif} already exists.")
    agent, _, task = open_task(options.words, visible=True)
    with contextlib.closing(task), contextlib.ExitStack() as cleanup:
        if agent is None:
            raise InputError("Name an agent to watch: an .npz file, or a folder of results.")
        playing = task.roll(agent.policy(task, 0.0, options.seed), options.seed, options.episodes)
        moments = _announced(cleanup.enter_context(contextlib.closing(playing)))
        if options.gif:
            return _save_gif(task, itertools.islice(moments, options.frames), options.gif)
        with contextlib.closing(Window(f"Watching {task.name}", [("Esc", "close")])) as window:
            for moment in moments:
                details = {"Episode": f"{moment.episode + 1} of {options.episodes}", "Score": f"{moment.score:,.6g}"}
                for progress in window.frames_of_step(task.steps_per_second):
                    window.show(task.picture(moment.environment, progress), Status("Watching", details))
                    if CLOSE in list(window.pressed()):
                        return


def _announced(moments: Iterator[Moment]) -> Iterator[Moment]:
    for moment in moments:
        if moment.action is None:
            print(f"Episode {moment.episode + 1}: return {moment.score:g} in {moment.step} steps")
        yield moment


def _save_gif(task: Task, moments: Iterator[Moment], path: Path) -> None:
    frames = [
        Image.fromarray(task.picture(moment.environment, 1.0)).quantize(64, dither=Image.Dither.NONE)
        for moment in moments
    ]
    with storage.replacing(path) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], loop=0, duration=max(20, 1000 / task.steps_per_second)
        )
    print(f"Wrote {path}")
