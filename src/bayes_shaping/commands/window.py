"""A window with the task's picture, a side panel and a row of keys."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError

FRAMES_PER_SECOND = 30
STAGE, SIDE, FOOT, PAD = (800, 480), 270, 104, 18
BACK, CARD, TEXT, DIM = "#161b22", "#252d38", "#eef2f6", "#97a3b1"
GOOD, BAD, BAR = "#2fc79b", "#ff8442", "#56b4e9"
CLOSE = "escape"
PRESS_SECONDS = 10  # of presses shown


@dataclass
class Status:
    """What the window says beside the picture."""

    mode: str = ""
    details: dict[str, str] = field(default_factory=dict)
    trust: dict[str, float] = field(default_factory=dict)
    presses: list[tuple[float, float]] | None = None  # each one's age in seconds, and its value


class Window:
    def __init__(self, title: str, keys: Sequence[tuple[str, str]]) -> None:
        self.pygame = pygame = _pygame()
        size = STAGE[0] + SIDE + 3 * PAD, STAGE[1] + FOOT + 2 * PAD
        self.screen = pygame.display.set_mode(size)
        pygame.display.set_caption(title)
        font = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
        self.fonts = {points: pygame.font.Font(font, points) for points in (13, 16, 22)}
        self.keys = keys
        self.clock = pygame.time.Clock()
        self.owed = 0.0

    def pressed(self) -> Iterator[str]:
        """The names of the keys pressed since it was last asked. Closing the window counts as CLOSE."""
        for event in self.pygame.event.get():
            if event.type == self.pygame.QUIT:
                yield CLOSE
            elif event.type == self.pygame.KEYDOWN:
                yield self.pygame.key.name(event.key)

    def holds(self, key: str) -> bool:
        return self.pygame.key.get_pressed()[self.pygame.key.key_code(key)]

    def frames_of_step(self, steps_per_second: float) -> Iterator[float]:
        """For each frame that one step lasts, how far through the step it is. Fast steps may have none."""
        while self.owed < 1:
            self.owed += steps_per_second / FRAMES_PER_SECOND
            yield min(self.owed, 1.0)
        self.owed -= 1

    def notice(self, text: str) -> None:
        self.pygame.event.pump()
        self.screen.fill(BACK)
        self._text(text, 22, DIM, center=self.screen.get_rect().center)
        self.pygame.display.flip()

    def show(self, picture: Array, status: Status, wait: bool = True) -> None:
        stage = self.pygame.Rect((PAD, PAD), STAGE)
        self.screen.fill(BACK)
        self._picture(picture, stage)
        self._side(status, stage.right + PAD)
        if status.presses is not None:
            self._presses(status.presses, stage)
        x = PAD
        for key, meaning in self.keys:
            cap = self.pygame.Rect(x, stage.bottom + 72, self.fonts[16].size(key)[0] + 18, 30)
            self._box(CARD, cap)
            self._text(key, 16, TEXT, center=cap.center)
            x = self._text(meaning, 16, DIM, midleft=(cap.right + 8, cap.centery)).right + 22
        self.pygame.display.flip()
        self.clock.tick(FRAMES_PER_SECOND if wait else 0)

    def _picture(self, picture: Array, area: Any) -> None:
        image = self.pygame.image.frombuffer(picture.tobytes(), picture.shape[1::-1], "RGB")
        place = image.get_rect().fit(area)
        self.screen.blit(self.pygame.transform.smoothscale(image, place.size), place)

    def _side(self, status: Status, x: int) -> None:
        self._box(CARD, (x, PAD, SIDE, STAGE[1]))
        left = x + 16
        right = x + SIDE - 16
        y = PAD + 58
        self._text(status.mode, 22, TEXT, topleft=(left, PAD + 14))
        for name, value in status.details.items():
            self._text(name, 16, DIM, topleft=(left, y))
            self._text(value, 16, TEXT, topright=(right, y))
            y += 28
        if status.trust:
            self._text("TRUST", 13, DIM, topleft=(left, y + 14))
        for name, trust in sorted(status.trust.items(), key=lambda item: (item[0] != "you", -item[1]))[:6]:
            y += 40
            self._text(name[:20], 16, TEXT, topleft=(left, y))
            self._text(f"{trust:.0%}", 16, DIM, topright=(right, y))
            self._box(BACK, (left, y + 23, right - left, 8))
            self._box(BAR, (left, y + 23, (right - left) * trust, 8))

    def _presses(self, presses: list[tuple[float, float]], stage: Any) -> None:
        strip = self.pygame.Rect(PAD, stage.bottom + 12, STAGE[0] + PAD + SIDE, 46)
        self._box(CARD, strip)
        self._text(f"Your presses in the last {PRESS_SECONDS} seconds", 13, DIM, midleft=(strip.x + 14, strip.centery))
        for age, value in presses:
            colour = GOOD if value > 0 else BAD
            x = strip.right - 22 - age / PRESS_SECONDS * (strip.width - 300)
            self._text("▲" if value > 0 else "▼", 22, colour, center=(x, strip.centery))
            if age < 0.25:
                self.pygame.draw.rect(self.screen, colour, stage, 7)

    def _box(self, colour: str, place: Any) -> None:
        self.pygame.draw.rect(self.screen, colour, place, border_radius=6)

    def _text(self, text: str, points: int, colour: str, **place: Any) -> Any:
        image = self.fonts[points].render(text, True, colour)
        return self.screen.blit(image, image.get_rect(**place))

    def close(self) -> None:
        self.pygame.display.quit()


def _pygame() -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or SDL would turn a kill into a closed window
    try:
        import pygame
    except ImportError as error:
        raise InputError(
            "A window needs the extra `window`: pip install '.[window]' in the project's folder."
        ) from error
    needed = "A window needs a display, and there is none. Run it on a desktop, or over ssh -X."
    try:
        pygame.display.init()
    except pygame.error as error:
        raise InputError(needed) from error
    if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
        raise InputError(needed)
    pygame.font.init()
    return pygame
