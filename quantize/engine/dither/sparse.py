"""Error diffusion for images in which most pixels equal a palette entry, such as screenshots.

An exact match absorbs any error, so only the unmatched pixels need work. They are processed in
topological order (Kahn's algorithm): each vector step takes all those that have received all their
error. The result equals that of `wavefront.diffuse_error`, in far fewer steps.
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Labels, Uint8Array, iter_spans
from quantize.color.pixels import Pixels
from quantize.engine.distinct import ExactLookup, mark_run_starts
from quantize.engine.dither.searches import append_opacity_row, build_entry_coefficients
from quantize.engine.dither.wavefront import DiffusionPlan, is_thin
from quantize.kmeans.nearest import find_lowest_scores, to_homogeneous
from quantize.randomness import RandomGenerator

_SAMPLE_COUNT = 4096
# From this fraction of unmatched pixels, the wavefront is as fast.
_MAX_UNMATCHED_FRACTION = 0.15
# From this many unmatched pixels, the wavefront uses less memory.
_MAX_UNMATCHED_PIXELS = 1 << 19


def is_sparse(images: Pixels, plan: DiffusionPlan) -> bool:
    """Estimate whether the (count, h, w) `images` have few enough unmatched pixels."""
    # The sample is random, because a strided sample could fall in a single column.
    samples = images.take(RandomGenerator().draw_integers(images.size, _SAMPLE_COUNT))
    _, is_exact = ExactLookup(plan.palette).find_indices(samples)
    unmatched_fraction = 1 - float(is_exact.mean())
    return (
        unmatched_fraction < _MAX_UNMATCHED_FRACTION
        and unmatched_fraction * images.size < _MAX_UNMATCHED_PIXELS
        and not is_thin(images)
    )


def diffuse_sparse(images: Pixels, plan: DiffusionPlan) -> Uint8Array:
    """Return palette indices for (count, h, w) `images`, using a brute-force entry search."""
    indices, positions = _match_exact_pixels(images.reshape(-1), plan.palette)
    receivers = _find_receivers(positions, images.shape, plan)
    # A sentinel pixel at the end absorbs the error of taps with no receiver. It is never ready.
    pixels = images.take(np.append(positions, 0))
    pending_counts = np.bincount(receivers.reshape(-1), minlength=len(pixels))
    pending_counts[-1] += 1
    targets = append_opacity_row(
        to_homogeneous(plan.space.to_points(pixels, plan.has_alpha)), pixels
    )
    entries = plan.space.to_points(plan.palette, plan.has_alpha)
    channel_count = len(entries)
    coefficients = build_entry_coefficients(plan)
    tap_weights = np.array([weight for _, _, weight in plan.kernel.taps], np.float32)[:, None]
    fractions = np.broadcast_to(plan.compute_error_fractions(pixels), (channel_count, len(pixels)))
    channel_offsets = np.arange(channel_count)[:, None] * len(pixels)
    unmatched_indices = np.empty(len(positions), np.uint8)

    ready = np.flatnonzero(pending_counts == 0)
    while len(ready):
        ready_targets = targets.take(ready, axis=1)
        labels = find_lowest_scores(ready_targets, coefficients)
        unmatched_indices[ready] = labels
        errors = ready_targets[:channel_count] - entries.take(labels, axis=1)
        if plan.clamp is not None:
            errors = errors.clip(-plan.clamp[:, None], plan.clamp[:, None])
        errors *= fractions.take(ready, axis=1) if plan.has_alpha else fractions[:, :1]
        step_receivers = receivers.take(ready, axis=1).ravel()
        np.add.at(
            targets.ravel(),
            (channel_offsets + step_receivers).ravel(),
            (errors[:, None] * tap_weights).ravel(),
        )
        np.subtract.at(pending_counts, step_receivers, 1)
        ready = step_receivers[pending_counts.take(step_receivers) == 0]
        ready.sort()
        ready = ready[mark_run_starts(ready)]
    indices[positions] = unmatched_indices
    return indices.reshape(images.shape)


def _match_exact_pixels(pixels: Pixels, palette: Pixels) -> tuple[Uint8Array, Labels]:
    """Return palette indices for the 1-D `pixels`, and the positions that have no exact match."""
    exact_lookup = ExactLookup(palette)
    indices = np.empty(len(pixels), np.uint8)
    unmatched_positions = []
    for span in iter_spans(len(pixels)):
        indices[span], is_exact = exact_lookup.find_indices(pixels[span])
        unmatched_positions.append(span.start + np.flatnonzero(~is_exact))
    return indices, np.concatenate(unmatched_positions)


def _find_receivers(positions: Labels, shape: tuple[int, ...], plan: DiffusionPlan) -> Labels:
    """Return (taps, n) indices into the (n,) sorted `positions`: the pixel that each tap reaches.

    The index is n where the tap reaches a matched pixel or leaves the image.
    """
    _, height, width = shape
    receivers = np.empty((len(plan.kernel.taps), len(positions)), np.intp)
    for span in iter_spans(len(positions)):
        ys, xs = np.divmod(positions[span] % (height * width), width)
        for tap_index, (right, down, _) in enumerate(plan.kernel.taps):
            tap_positions = positions[span] + (down * width + right)
            candidates = positions.searchsorted(tap_positions)
            is_inside = (xs >= -right) & (xs < width - right) & (ys < height - down)
            is_unmatched = positions.take(candidates, mode="clip") == tap_positions
            receivers[tap_index, span] = np.where(
                is_inside & is_unmatched, candidates, len(positions)
            )
    return receivers
