"""The dithering methods by name, and the models of what an index costs."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Kernel(NamedTuple):
    """The weights with which error diffusion passes a pixel's error to its neighbors."""

    taps: tuple[tuple[int, int, int], ...]
    """(right, down, weight). right + 2 * down must be positive, and down at most 2."""
    divisor: int


KERNELS = {
    "floyd-steinberg": Kernel(((1, 0, 7), (-1, 1, 3), (0, 1, 5), (1, 1, 1)), 16),
    "atkinson": Kernel(((1, 0, 1), (2, 0, 1), (-1, 1, 1), (0, 1, 1), (1, 1, 1), (0, 2, 1)), 8),
    "sierra-lite": Kernel(((1, 0, 2), (-1, 1, 1), (0, 1, 1)), 4),
}
DEFAULT_DITHER_METHOD = "sierra-lite"
ORDERED_METHODS = ("bayer", "blue-noise")
DITHER_METHODS = (*KERNELS, *ORDERED_METHODS)


class RateModel(Enum):
    """What makes an index cost few bits in a format's encoder."""

    PAETH = "it is close to the prediction of PNG's Paeth filter"
    RUNS = "it equals its left or its upper neighbor"
    LZW = "it extends the string that GIF's coder is matching"


REFINED_METHOD = "refined"
"""The dither method that the statistics report for a refined result."""
