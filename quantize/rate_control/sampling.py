"""A small sample of a large image or a long animation, on which a search is faster."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quantize.color.pixels import Pixels, get_channels
from quantize.context import EncodeContext
from quantize.encoder import Candidate
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis
from quantize.engine.prepare import binarize_alpha, cache_small_raster, resample_raster
from quantize.engine.timing import Timeline, get_stored_durations
from quantize.model.methods import RateModel
from quantize.model.raster import Frame, Raster, build_raster

_MAX_UNSAMPLED_PIXELS = 1 << 20
_TILE_SIDE_PIXELS = 192
_MOSAIC_ROWS = 3
_MOSAIC_TILE_COUNT = 12


class Sample(NamedTuple):
    raster: Raster
    total_pixel_count: int
    """That of the image that it stands for."""
    run_length: int = 1
    """The sample of an animation may consist of runs of this many consecutive frames."""

    def compute_size_factor(self, candidate: Candidate) -> float:
        """Return the whole image's file size over that of `candidate`, an encoded sample."""
        if self.run_length == 1:
            return self.total_pixel_count / self.raster.pixel_count
        # A run's first frame follows a jump in time, so only the others are typical.
        starts = range(0, self.raster.frame_count, self.run_length)
        first_size, starts_size = map(candidate.measure_frames_size, (starts[:1], starts))
        total_frame_count = self.total_pixel_count // (self.raster.width * self.raster.height)
        scale = (total_frame_count - 1) / (self.raster.frame_count - len(starts))
        size = candidate.estimated_size
        return (first_size + scale * max(size - starts_size, 0)) / size


def build_sample(context: EncodeContext) -> tuple[Sample, EncodeContext] | None:
    """Return a sample and `context` with it in place of the image, or None if that is small."""
    original, run_length = context.original, 1
    if original.pixel_count <= _MAX_UNSAMPLED_PIXELS:
        return None
    if original.frame_count == 1:
        raster = build_raster([Frame(_build_mosaic(next(original.iter_frames()).pixels))])
    elif context.analysis.is_video or context.format.rate_model is RateModel.LZW:
        timeline = dict(enumerate(get_stored_durations(original)))
        runs, run_length = select_frame_runs(timeline, context.analysis)
        if run_length == 1:
            return None
        raster = resample_raster(original, runs, (original.width, original.height))
        raster = cache_small_raster(raster)
    else:
        frame_count = _MAX_UNSAMPLED_PIXELS // 2 // (original.width * original.height)
        raster = build_raster(original.sample_frames(frame_count))
    limited = raster if context.raster is original else binarize_alpha(raster)
    sample = Sample(raster, original.pixel_count, run_length)
    return sample, context._replace(original=raster, raster=limited)


def select_frame_runs(timeline: Timeline, analysis: ImageAnalysis) -> tuple[Timeline, int]:
    """Return evenly spread runs of frames and their length; for a short `timeline`, it and 1."""
    run_length = round(analysis.interpolate_value(tuning.SAMPLE_RUN_LENGTH))
    run_count = max(
        round(analysis.interpolate_value(tuning.MIN_SAMPLE_RUN_COUNT)),
        round(tuning.SAMPLE_FRACTIONS[0] * len(timeline) / run_length),
    )
    if run_count * run_length > tuning.SAMPLE_FRACTIONS[1] * len(timeline):
        return timeline, 1
    items = list(timeline.items())
    starts = (
        (len(items) - run_length) * (2 * run + 1) // (2 * run_count) for run in range(run_count)
    )
    return dict(item for start in starts for item in items[start : start + run_length]), run_length


def _build_mosaic(pixels: Pixels) -> Pixels:
    """Return tiles of (h, w) `pixels`, evenly spread from the least to the most textured."""
    height, width = (min(_TILE_SIDE_PIXELS, side) for side in pixels.shape)
    tiles = np.lib.stride_tricks.sliding_window_view(pixels, (height, width))[::height, ::width]
    green = get_channels(tiles[:, :, ::8])[..., 1].astype(np.int16)
    by_texture = np.abs(np.diff(green, axis=3)).sum(axis=(2, 3)).reshape(-1).argsort(kind="stable")
    ranks = (np.arange(_MOSAIC_TILE_COUNT) + 0.5) * len(by_texture) / _MOSAIC_TILE_COUNT
    tile_indices = np.sort(by_texture[ranks.astype(int)])
    grid = tiles[np.divmod(tile_indices, tiles.shape[1])].reshape(_MOSAIC_ROWS, -1, height, width)
    return np.ascontiguousarray(grid.swapaxes(1, 2)).reshape(_MOSAIC_ROWS * height, -1)
