"""The statistics of a result."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from quantize.color.pixels import pack_pixels
from quantize.engine.metrics.measures import measure_colors_and_psnr
from quantize.model.stats import Stats
from quantize.parallel import run_concurrently
from quantize.pipeline import PipelineResult

# From this size, a second thread saves more time than it takes to start.
_MIN_CONCURRENT_PIXELS = 1 << 17


def compute_stats(
    result: PipelineResult, get_file: Callable[[], bytes], elapsed_seconds: float
) -> Stats:
    """Measure `result` while `get_file` writes it."""
    start_time = time.perf_counter()
    original, remapped = result.original, result.remapped
    file, measures = run_concurrently(
        get_file,
        lambda: measure_colors_and_psnr(original, remapped),
        original.pixel_count > _MIN_CONCURRENT_PIXELS,
    )
    input_color_count, psnr = measures
    frame_count = len(result.format.build_timeline(remapped.durations))
    fps = round(1000 * frame_count / (sum(remapped.durations) or math.inf), 2)
    return Stats(
        width=original.width,
        height=original.height,
        frames=frame_count,
        format=result.format.name,
        input_colors=input_color_count,
        colors=len(remapped.counts),
        input_bytes=original.source.file_size,
        output_bytes=len(file),
        psnr=psnr,
        score=result.score,
        dither=None if psnr is None else remapped.dither_method,
        lossless=psnr is None and frame_count == len(remapped.frames) and _keeps_values(result),
        fps=fps if frame_count > 1 else None,
        from_video=original.source.is_video,
        bit_price=remapped.rd_lambda,
        seconds=elapsed_seconds + time.perf_counter() - start_time,
    )


def _keeps_values(result: PipelineResult) -> bool:
    """Return True if no step before or after the remap changed a value, even under alpha 0."""
    source, table = result.original.source, result.remapped.table
    is_recolored = not np.array_equal(pack_pixels(table.output_rgba), table.colors)
    if source.is_altered or source.is_converted or is_recolored:
        return False
    used = result.remapped.counts.nonzero()[0]
    keeps_entries = (
        result.keeps_indices
        and source.table is not None
        and used[-1] < len(source.table)
        and np.array_equal(table.output_rgba[used], source.table[used])
    )
    return bool(keeps_entries) or not source.has_hidden_colors()
