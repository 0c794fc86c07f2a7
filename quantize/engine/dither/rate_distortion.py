"""Choosing entries by rate and distortion: the lowest squared error + lambda * bits.

The bits are those of the index given its neighbors. Lambda rises with the local texture, which
masks error. The error that this adds is diffused like any other.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from quantize.arrays import Floats, Labels, Uint8Array, iter_row_spans
from quantize.color.pixels import Pixels
from quantize.color.spaces import ColorSpace
from quantize.engine import tuning
from quantize.engine.dither.comparisons import EntryComparison
from quantize.engine.dither.wavefront import Block, ChooseEntries
from quantize.engine.histogram import Histogram
from quantize.engine.matching import Matcher
from quantize.engine.paeth import Int16Array, predict_paeth
from quantize.engine.texture import MASK_SCALE, compute_texture_mask
from quantize.kmeans.points import WeightedPoints
from quantize.model.methods import RateModel
from quantize.randomness import RandomGenerator

LAMBDA_FACTOR_SCALE = 12
"""The stored value of a lambda factor of 1."""
# A prime, so that the tile does not line up with patterns in the image.
_JITTER_TILE_SIDE = 251
# The mean error is measured on about this many colors.
_MAX_MEASURED_COLORS = 8192
# Keeps lambda positive for a palette that is exact.
_MIN_MEAN_ERROR = 0.5
# The steps that a block needs from the previous one: the upper left neighbor is 3 steps back.
_HISTORY_STEPS = 3


def compute_lambda_factors(images: Pixels) -> Uint8Array:
    """Return the factor on each pixel's lambda, for (count, h, w) `images`."""
    factors = np.empty(images.shape, np.uint8)
    # An error that is scaled by the mask costs as much as bits that are scaled by its inverse.
    masks = np.arange(MASK_SCALE + 1, dtype=np.float32).clip(1) / MASK_SCALE
    mask_factors = np.float32(tuning.SMOOTH_LAMBDA_FACTOR) / masks**2
    columns = np.arange(images.shape[2]) % _JITTER_TILE_SIDE
    for image, image_factors in zip(images, factors, strict=True):
        # The mask is smooth, so a quarter of the pixels determine it.
        mask = compute_texture_mask(
            image[::2, ::2], tuning.TARGET_DISTORTION.mask_power, tuning.MASK_SIGMA / 2
        )
        for rows in iter_row_spans(image.shape):
            ys = np.arange(rows.start, rows.stop)
            jitter = _build_jitter_tile().take(ys, axis=0, mode="wrap").take(columns, axis=1)
            row_factors = mask_factors.take(mask[ys // 2])
            jitter[:, ::2] *= row_factors
            jitter[:, 1::2] *= row_factors[:, : len(columns) // 2]
            image_factors[rows] = jitter
    return factors


@cache
def _build_jitter_tile() -> Floats:
    uniform = RandomGenerator().draw_uniform(_JITTER_TILE_SIDE**2).reshape(_JITTER_TILE_SIDE, -1)
    factors = np.exp(tuning.LAMBDA_JITTER * (2 * uniform - 1))
    return (LAMBDA_FACTOR_SCALE * factors).astype(np.float32)


@cache
def _build_paeth_offsets() -> Int16Array:
    """Return prediction - corner, at 511 * (left - corner) + (up - corner) + len(table) // 2."""
    left, up = np.meshgrid(*[np.arange(-255, 256, dtype=np.int16)] * 2, indexing="ij")
    return predict_paeth(left, up, np.zeros_like(up)).reshape(-1)


class RateDistortionSearch:
    """Predicts each pixel's index from its neighbors, and lets `comparison` choose the entry."""

    def __init__(
        self, comparison: EntryComparison, rate_model: RateModel, rd_lambda: float
    ) -> None:
        self._comparison = comparison
        self._uses_paeth = rate_model is RateModel.PAETH
        self._rd_lambda = rd_lambda
        self._history: Labels = np.zeros((_HISTORY_STEPS, 0), np.intp)
        self._first_lane = 0

    def start_block(self, block: Block) -> ChooseEntries:
        assert block.hints is not None
        step_count, lane_count = block.pixels.shape
        row_lanes = block.image_count
        # The history precedes the block's steps, and one row of padding precedes its lanes.
        indices = np.zeros((_HISTORY_STEPS + step_count, row_lanes + lane_count), np.intp)
        if block.steps.start:
            history = self._history[:, block.rows.start * row_lanes - self._first_lane :]
            indices[:_HISTORY_STEPS, : history.shape[1]] = history
        self._history = indices[-_HISTORY_STEPS:]
        self._first_lane = block.rows.start * row_lanes
        left, up, corner = (
            indices[2:, row_lanes:],
            indices[1:, :-row_lanes],
            indices[:, :-row_lanes],
        )
        scales = np.float32(LAMBDA_FACTOR_SCALE / self._rd_lambda) / np.maximum(block.hints, 1)
        is_forced = block.is_locked | ~block.is_inside
        # Outside the image, PNG's filters see zeros.
        forced_indices = block.exact_indices * block.is_inside
        paeth_offsets = _build_paeth_offsets() if self._uses_paeth else None
        compare_entries = self._comparison.start_block(block)

        def choose_entries(step: int, targets: Floats) -> Labels:
            predicted = left[step]
            if paeth_offsets is not None:
                origin = corner[step]
                keys = 511 * predicted + up[step] - (origin << 9) + len(paeth_offsets) // 2
                predicted = origin + paeth_offsets.take(keys, mode="wrap")
            labels = compare_entries(step, targets, scales[step], predicted, up[step])
            np.copyto(labels, forced_indices[step], where=is_forced[step])
            indices[_HISTORY_STEPS + step, row_lanes:] = labels
            return labels

        return choose_entries


def compute_mean_error(palette: Pixels, histogram: Histogram, space: ColorSpace) -> float:
    """Return the mean squared error of the pixels that are not exactly an entry of `palette`."""
    count = len(histogram.colors)
    sample = histogram.select_colors(np.arange(0, count, 1 + count // _MAX_MEASURED_COLORS))
    points = WeightedPoints(space.to_points(sample.colors, True), sample.counts)
    labels = Matcher(palette, space).find_nearest(sample.colors)
    errors = points.compute_errors(space.to_points(palette, True).T, labels)
    return max(float(errors.sum() / max(sample.counts[errors > 0].sum(), 1)), _MIN_MEAN_ERROR)
