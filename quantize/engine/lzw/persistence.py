"""Persistence: a pixel that later frames can keep is worth more, and aims at their mean color.

The weights are propagated from the last frame back, as in x264's macroblock tree.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from quantize.arrays import Floats, Labels
from quantize.color.pixels import Pixels
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.model.params import LzwParams

Selection = Labels | slice
"""Positions in a flattened frame."""


class PixelTargets(NamedTuple):
    points: Floats
    """(3, n) the colors to aim at."""
    weights: Floats
    """(n,) the discounted number of frames for which those colors hold."""


def iter_targets_backward(
    updates: Sequence[tuple[Selection, Pixels]], pixel_count: int, params: LzwParams
) -> Iterator[tuple[int, PixelTargets]]:
    """Yield (frame index, the targets of its selected pixels), the last frame first.

    Each of `updates` is a frame's selection, which covers its changed pixels, and their colors.
    """
    space = SPACES[params.space]
    scale = min(tuning.PERSISTENCE_SCALE_PER_COST * params.code_cost, tuning.MAX_PERSISTENCE_SCALE)
    next_points = np.zeros((3, pixel_count), np.float32)
    next_weights = np.zeros(pixel_count, np.float32)
    next_frames = np.full(pixel_count, len(updates), np.int16)
    decays = np.float32(tuning.PERSISTENCE_DECAY) ** np.arange(len(updates) + 1, dtype=np.float32)
    for frame_index in reversed(range(len(updates))):
        selection, colors = updates[frame_index]
        points = space.to_points(colors)
        decay = decays.take(next_frames[selection] - frame_index)
        differences = next_points[:, selection] - points
        distances_sq = np.einsum("cn,cn->n", differences, differences)
        # The limit keeps the exponential from the slow subnormal range.
        similarity = np.exp(-np.minimum(distances_sq / scale, 20))
        inherited = decay * next_weights[selection] * similarity
        weights = (1 - decay) / (1 - decays[1]) + inherited
        differences *= inherited / weights
        points += differences
        next_points[:, selection] = points
        next_weights[selection] = weights
        next_frames[selection] = frame_index
        yield frame_index, PixelTargets(points, weights)
