"""How a replay memory keeps its states: as vectors, or as planes of bytes that are each stored once."""

import math

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.networks.inputs import Inputs
from bayes_shaping.tasks.spaces import has_channels_last


@part
class Vectors:
    states: Array  # [row, before or after, coordinate], compressed

    def put(self, row: int, side: int, state: Array) -> None:
        copy(state, self.states[row, side])

    def get(self, row: int, side: int, inputs: Inputs, out: Array) -> None:
        inputs.expand(self.states[row, side], out)

    def holds(self, row: int) -> bool:
        return True

    def sample(self, rows: Array) -> Array:
        return self.states[rows, 0]


@part
class Frames:
    """A state shares most of its planes with the states around it. If the ring is full, the oldest are lost."""

    ring: Array  # [plane, pixel]
    serials: Array  # [row, before or after, channel]: which plane, counting from the first ever written
    strides: tuple[int, int]  # in a state, between channels and between pixels
    planes: int = variable(0)

    def put(self, row: int, side: int, state: Array) -> None:
        channels = self.serials.shape[2]
        for channel in range(channels):
            pixels = state[channel * self.strides[0] :: self.strides[1]]
            serial = self.planes - 1
            while serial >= max(self.planes - 2 * channels, 0) and not self.is_plane(serial, pixels):
                serial -= 1
            if serial < max(self.planes - 2 * channels, 0):
                serial = self.planes
                self.planes += 1
                copy(pixels[: self.ring.shape[1]], self.ring[serial % len(self.ring)])
            self.serials[row, side, channel] = serial

    def is_plane(self, serial: int, pixels: Array) -> bool:
        plane = self.ring[serial % len(self.ring)]
        for pixel in range(len(plane)):  # noqa: SIM110
            if plane[pixel] != pixels[pixel]:
                return False
        return True

    def get(self, row: int, side: int, inputs: Inputs, out: Array) -> None:
        for channel in range(self.serials.shape[2]):
            plane = self.ring[self.serials[row, side, channel] % len(self.ring)]
            copy(plane, out[channel * self.strides[0] :: self.strides[1]])

    def holds(self, row: int) -> bool:
        for serial in self.serials[row].flat:  # noqa: SIM110
            if serial < self.planes - len(self.ring):
                return False
        return True

    def sample(self, rows: Array) -> Array:
        return np.zeros((len(rows), 0))  # a saved agent keeps no images


def make_frames(size: int, shape: tuple[int, ...]) -> Frames:
    interleaved = len(shape) == 3 and has_channels_last(shape)
    channels = 1 if len(shape) == 2 else shape[-1 if interleaved else 0]
    pixels = math.prod(shape) // channels
    limits.check_size("One step's images", channels * pixels, "Make them smaller.")
    planes = min(2 * channels * (size + 2), limits.ARRAY_BYTES // 2 // pixels)
    strides = (1, channels) if interleaved else (pixels, 1)
    return Frames(np.zeros((planes, pixels), np.uint8), np.zeros((size, 2, channels), np.int64), strides)
