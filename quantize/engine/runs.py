"""Run-length shortcuts. Screenshots are mostly runs, so per-color work is done once per run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Labels
from quantize.color.pixels import Pixels
from quantize.engine.distinct import mark_run_starts

Scalar = TypeVar("Scalar", bound=np.generic)

_SAMPLE_COUNT = 1021
# The shortcut is used when more than this fraction of the pixels equal their successor.
_MIN_RUN_FRACTION = 0.6


def is_mostly_runs(pixels: Pixels) -> bool:
    """Estimate from a strided sample whether the 1-D `pixels` consist mostly of runs."""
    step = len(pixels) // _SAMPLE_COUNT | 1
    equals_next = pixels[:-1:step] == pixels[1::step]
    return bool(np.count_nonzero(equals_next) > _MIN_RUN_FRACTION * len(equals_next))


def find_runs(first: NDArray[np.integer], *others: NDArray[np.integer]) -> tuple[Labels, Labels]:
    """Return the starts and lengths of the runs over which all the 1-D arrays are constant."""
    is_run_start = mark_run_starts(first)
    for other in others:
        is_run_start |= mark_run_starts(other)
    boundaries = np.append(is_run_start, True).nonzero()[0]
    return boundaries[:-1], boundaries[1:] - boundaries[:-1]


def map_runs(convert: Callable[[Pixels], NDArray[Scalar]], pixels: Pixels) -> NDArray[Scalar]:
    """Return the elementwise `convert(pixels)` of 1-D `pixels`, once per run if that is faster."""
    if not is_mostly_runs(pixels):
        return convert(pixels)
    starts, lengths = find_runs(pixels)
    return convert(pixels.take(starts)).repeat(lengths, axis=-1)
