"""The real window, on a virtual display, with real key events. These need Xvfb and xdotool."""

import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import command_line
from PIL import ImageGrab

from bayes_shaping.experts.presses import read_log

needs_display = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


class Desktop:
    def __init__(self, folder):
        self.server = subprocess.Popen(
            ["Xvfb", "-displayfd", "1", "-screen", "0", "1124x620x24", "-nolisten", "tcp", "-noreset"],
            stdout=subprocess.PIPE,
            text=True,
        )
        self.display, self.folder, self.job = f":{self.server.stdout.readline().strip()}", folder, None
        self.env = {**os.environ, "DISPLAY": self.display}

    def start(self, *words):
        self.job = subprocess.Popen(
            command_line(*words), cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True
        )
        self.wait_for(lambda: self.stage().mean() > 60)
        self.xdotool("mousemove", 400, 300)

    def xdotool(self, *words):
        subprocess.run(["xdotool", *map(str, words)], env=self.env, check=True)
        time.sleep(0.3)

    def stage(self):
        return np.array(ImageGrab.grab((40, 40, 790, 470), xdisplay=self.display))

    def moves(self):
        before = self.stage()
        time.sleep(0.5)
        return not np.array_equal(before, self.stage())

    def wait_for(self, condition):
        deadline = time.monotonic() + 200
        while not condition():
            assert self.job.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)


@pytest.fixture
def desktop(tmp_path):
    desktop = Desktop(tmp_path)
    yield desktop
    for process in filter(None, [desktop.job, desktop.server]):
        process.terminate()
        process.communicate()


@needs_display
@pytest.mark.parametrize("task", [[], ["domain=gym", "domain.id=Taxi-v4"]], ids=["platformer", "taxi"])
def test_coaching_is_replayed_exactly(desktop, cli, task):
    desktop.start("advise", *task, "episodes=40", "logger=none", "hydra.run.dir=live")
    for key in ("Right", "Up", "Up", "Up", "Down", "space"):
        desktop.xdotool("key", key)
    desktop.wait_for(lambda: not desktop.moves())
    for key in ("Up", "space", "Escape"):
        desktop.xdotool("key", key)
    assert desktop.job.wait(100) == 0
    about, presses = read_log(Path("live/presses.jsonl"))
    assert presses[:, 1].tolist() == [1, 1, 1, -1, 1] and presses[0, 2:].tolist() == ([2, 6] if task else [6, 24])
    cli(*shlex.split(about.replay)[1:], "hydra.run.dir=again")
    assert Path("again/episodes.csv").read_bytes() == Path("live/episodes.csv").read_bytes()
    table = pd.read_csv("live/episodes.csv")
    assert table.shaped_return.equals(table.train_return) and (table.trust_you != 0.5).any()


@needs_display
def test_a_crash_loses_no_press(desktop, tmp_path):
    desktop.start("advise", "logger=none", "hydra.run.dir=live")
    log = tmp_path / "live" / "presses.jsonl"
    desktop.xdotool("key", "Up", "Down")
    desktop.wait_for(lambda: len(read_log(log)[1]) == 2)
    desktop.job.kill()
    desktop.job.wait()
    log.write_bytes(log.read_bytes() + b'{"step": 9')
    assert read_log(log)[1][:, 1].tolist() == [1, -1]


@needs_display
def test_keyboard_play_is_recorded(desktop, tmp_path):
    desktop.start("record", "--out", "me.csv")
    for words in (("keydown", "Right"), ("keydown", "space"), ("keyup", "Right", "space"), ("key", "Escape")):
        desktop.xdotool(*words)
    assert desktop.job.wait(60) == 0
    assert pd.read_csv(tmp_path / "me.csv").action.unique()[:2].tolist() == [8, 10]


@needs_display
def test_watch_shows_an_agent(desktop, cli):
    cli("train", "logger=none", "hydra.run.dir=out")
    desktop.start("watch", "out", "--episodes", 50)
    desktop.wait_for(desktop.moves)
    desktop.xdotool("key", "Escape")
    assert desktop.job.wait(60) == 0


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems always have a display")
def test_with_no_display_or_no_pygame_the_error_says_what_is_needed(process, tmp_path):
    job = process("advise", env=dict.fromkeys(["DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"]))
    assert job.returncode == 1 and "needs a display" in job.stderr and "Traceback" not in job.stderr
    (tmp_path / "pygame.py").write_text("raise ImportError")
    assert "[window]" in process("advise").stderr and not (tmp_path / "outputs").exists()
