"""Rate models: the encoder's cost of an index in bits, estimated from the current indices."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from quantize.arrays import Floats, Uint8Array, iter_row_spans
from quantize.engine import tuning
from quantize.engine.paeth import Int16Array, compute_residuals, predict_paeth
from quantize.model.methods import RateModel

# The statistics of a larger image come from a subset of its bands, of about this many pixels.
_MAX_SAMPLE_PIXELS = 1 << 20
# Additive smoothing, which gives an unseen residual or index pair a finite cost.
_RESIDUAL_PSEUDOCOUNT = 0.1
_PAIR_PSEUDOCOUNT = 0.02


class Neighbors(NamedTuple):
    """The palette indices in the 3x3 neighborhoods of n pixels. Arrays are (n,)."""

    up_left: Int16Array
    up: Int16Array
    up_right: Int16Array
    left: Int16Array
    center: Int16Array
    right: Int16Array
    down_left: Int16Array
    down: Int16Array
    down_right: Int16Array


BitCost = Callable[[Int16Array, Neighbors], Floats]
"""Maps (candidates, n) indices to the bits of each pixel plus those of the pixels it predicts."""


def build_paeth_cost(frames: list[Uint8Array]) -> BitCost:
    """Return the cost under a zeroth-order model of the Paeth residuals in `frames`."""
    counts = np.full(256, _RESIDUAL_PSEUDOCOUNT)
    for frame, rows in _sample_bands(frames):
        counts += Image.fromarray(compute_residuals(frame, rows)).histogram()
    code_lengths = _compute_code_lengths(counts)

    def get_bits(residuals: Int16Array) -> Floats:
        return code_lengths.take(residuals.astype(np.uint8), mode="wrap")

    def compute_bits(candidates: Int16Array, neighbors: Neighbors) -> Floats:
        up_left, up, up_right, left, _, right, down_left, down, down_right = neighbors
        bits = get_bits(candidates - predict_paeth(left, up, up_left))
        bits += get_bits(right - predict_paeth(candidates, up_right, up))
        bits += get_bits(down - predict_paeth(down_left, candidates, left))
        bits += get_bits(down_right - predict_paeth(down, right, candidates))
        return bits

    return compute_bits


def build_run_cost(frames: list[Uint8Array]) -> BitCost:
    """Return the cost under a first-order Markov model of the rows in `frames`.

    It approximates dictionary coders, which favor an index that often follows its left neighbor.
    """
    counts = np.full(256 * 256, _PAIR_PSEUDOCOUNT)
    for frame, rows in _sample_bands(frames):
        pairs = frame[rows, :-1].astype(np.intp) << 8 | frame[rows, 1:]
        counts += np.bincount(pairs.reshape(-1), minlength=len(counts))
    code_lengths = _compute_code_lengths(counts.reshape(256, 256)).reshape(-1)

    def get_bits(left: Int16Array, right: Int16Array) -> Floats:
        return code_lengths.take((left << 8 | right).astype(np.uint16), mode="wrap")

    def compute_bits(candidates: Int16Array, neighbors: Neighbors) -> Floats:
        mismatches = (candidates != neighbors.up).view(np.uint8) + (candidates != neighbors.down)
        bits: Floats = np.float32(tuning.VERTICAL_BITS) * mismatches
        bits += get_bits(neighbors.left, candidates)
        bits += get_bits(candidates, neighbors.right)
        return bits

    return compute_bits


BIT_COST_BUILDERS = {RateModel.PAETH: build_paeth_cost, RateModel.RUNS: build_run_cost}


def _sample_bands(frames: list[Uint8Array]) -> list[tuple[Uint8Array, slice]]:
    """Return evenly spaced (frame, rows) bands that total at most about _MAX_SAMPLE_PIXELS."""
    bands = [(frame, rows) for frame in frames for rows in iter_row_spans(frame.shape)]
    step = 1 + len(frames) * frames[0].size // _MAX_SAMPLE_PIXELS
    return bands[::step]


def _compute_code_lengths(counts: Floats) -> Floats:
    """Return -log2(probability) for `counts`, normalized over the last axis."""
    bits: Floats = np.log2(counts.sum(axis=-1, keepdims=True) / counts)
    return bits.astype(np.float32)
