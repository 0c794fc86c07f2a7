"""Color counts, PSNR and per-frame scores of a result against its original."""

from __future__ import annotations

import math

import numpy as np

from quantize.arrays import Floats, Labels, Uint8Array, iter_spans
from quantize.color.pixels import OPAQUE, PIXEL, Pixels, get_channels, has_alpha
from quantize.engine.distinct import RGB_COLOR_COUNT, find_distinct, mark_colors
from quantize.engine.remap import Remapped
from quantize.engine.runs import find_runs, is_mostly_runs
from quantize.model.raster import Frame, Raster
from quantize.parallel import map_in_batches

# From this many pixels, marking a 16 MB table of all RGB colors is faster than sorting.
_MIN_RGB_TABLE_PIXELS = 1 << 17
_MEASUREMENT_SPAN_PIXELS = 1 << 18
# Small enough that a float32 sum of squared errors is accurate to five digits.
_SUM_BLOCK_PIXELS = 1 << 15


class ColorCounter:
    """Counts distinct colors exactly: in sorted arrays, and many opaque pixels in an RGB table."""

    def __init__(self) -> None:
        self._rgb_table: Uint8Array | None = None
        self._pixel_count = 0
        # The first array holds the merged colors. The others are pending, and may overlap.
        self._color_arrays: list[Pixels] = [np.zeros(0, PIXEL)]
        self._pending_count = 0

    def add_pixels(self, pixels: Pixels) -> None:
        """Add the colors of the 1-D `pixels`."""
        self._pixel_count += len(pixels)
        if self._rgb_table is None and self._pixel_count >= _MIN_RGB_TABLE_PIXELS:
            self._rgb_table = np.zeros(RGB_COLOR_COUNT, np.uint8)
            self._color_arrays = list(map(self._move_opaque_to_table, self._color_arrays))
        self._color_arrays.append(self._move_opaque_to_table(pixels))
        self._pending_count += len(self._color_arrays[-1]) + 1
        if self._pending_count > len(self._color_arrays[0]) + _MIN_RGB_TABLE_PIXELS:
            self._merge_pending()

    def count_colors(self) -> int:
        self._merge_pending()
        table_count = 0 if self._rgb_table is None else int(np.count_nonzero(self._rgb_table))
        return len(self._color_arrays[0]) + table_count

    def _merge_pending(self) -> None:
        self._color_arrays = [find_distinct(np.concatenate(self._color_arrays))]
        self._pending_count = 0

    def _move_opaque_to_table(self, pixels: Pixels) -> Pixels:
        """Mark the opaque `pixels` in the RGB table, if there is one. Return the unmarked ones."""
        if self._rgb_table is None:
            return pixels
        mark_colors(self._rgb_table, pixels)
        return pixels[pixels < OPAQUE] if has_alpha(pixels) else np.zeros(0, PIXEL)


def measure_colors_and_psnr(original: Raster, remapped: Remapped) -> tuple[int, float | None]:
    """Return the number of colors in `original`, and the RGB PSNR in dB (None if lossless)."""
    counter = ColorCounter()
    squared_error = 0.0
    sample_count = 0
    for frame, index_frame in zip(original.iter_frames(), remapped.frames, strict=True):
        frame_pixels, frame_indices = frame.pixels.reshape(-1), index_frame.reshape(-1)
        for span in iter_spans(len(frame_pixels), _MEASUREMENT_SPAN_PIXELS):
            pixels, indices = frame_pixels[span], frame_indices[span]
            run_lengths = None
            if is_mostly_runs(pixels):
                run_starts, run_lengths = find_runs(pixels, indices)
                pixels, indices = pixels.take(run_starts), indices.take(run_starts)
            if not remapped.input_color_count:
                counter.add_pixels(pixels)
            squared_error += _sum_squared_errors(
                pixels, indices, remapped.table.colors, run_lengths
            )
        sample_count += 3 * len(frame_pixels)
    psnr = 10 * math.log10(255**2 * sample_count / squared_error) if squared_error else None
    return remapped.input_color_count or counter.count_colors(), psnr


def _sum_squared_errors(
    pixels: Pixels, indices: Uint8Array, palette: Pixels, run_lengths: Labels | None
) -> float:
    """Return the squared error of `palette[indices]`, weighted by `run_lengths` if given."""
    total = 0.0
    for span in iter_spans(len(pixels), _SUM_BLOCK_PIXELS):
        before = pixels[span]
        after = palette.take(indices[span], mode="wrap")
        # Differences with alpha are slow to compute, and most pixels of a shadow are unchanged.
        selection = np.flatnonzero(before != after) if has_alpha(before) else slice(None)
        weighted = differences = compute_differences(before[selection], after[selection])
        if run_lengths is not None:
            weighted = differences * run_lengths[span][selection].astype(np.float32)
        total += float(np.einsum("cn,cn", differences, weighted))
    return total


def compute_differences(before: Pixels, after: Pixels) -> Floats:
    """Return (4, ...) differences whose squares sum, over axis 0, to each pixel's squared error.

    With alpha, that error is the mean of the errors over a black and a white backdrop.
    """
    first, second = get_channels(before), get_channels(after)
    if not has_alpha(before) and not has_alpha(after):
        differences = np.maximum(first, second) - np.minimum(first, second)
        return np.moveaxis(differences.astype(np.float32), -1, 0)
    return _to_premultiplied_planes(first) - _to_premultiplied_planes(second)


def _to_premultiplied_planes(channels: Uint8Array) -> Floats:
    """Convert (..., 4) RGBA to (4, ...) planes: premultiplied RGB about mid-gray, and scaled alpha.

    Black and white are symmetric about mid-gray, so the color-alpha cross terms of their errors
    cancel, and the mean squared error is a Euclidean distance between these planes.
    """
    planes = np.moveaxis(channels, -1, 0).astype(np.float32, order="C")
    planes[:3] -= 127.5
    planes[:3] *= planes[3] / 255
    planes[3] *= 3**0.5 / 2
    return planes


def compute_min_frame_score(original: Raster, remapped: Remapped) -> float:
    """Return the lowest SSIMULACRA2 score among the frames."""
    from quantize.engine.metrics.ssimulacra2 import Scorer

    def score_frame(pair: tuple[Frame, Uint8Array]) -> float:
        frame, indices = pair
        scorer = Scorer(frame.pixels, is_converted=original.source.is_converted)
        return scorer.compute_score(indices, remapped.table.colors)

    pairs = zip(original.iter_frames(), remapped.frames, strict=True)
    return min(map_in_batches(score_frame, pairs))
