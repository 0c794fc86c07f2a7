"""Reading numbered still images as the frames of a video."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from quantize.color.pixels import Pixels
from quantize.engine.prepare import resize_pixels
from quantize.errors import InputError
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.reading.sources import read_raster, wrap_input_errors
from quantize.model.raster import Frame, Raster, SourceInfo, check_frame_count
from quantize.parallel import map_in_batches


def read_frame_files(paths: Sequence[Path], fps: float, max_pixels: int) -> Raster:
    """Return a raster that decodes `paths` on each iteration."""
    check_frame_count(len(paths))
    first = convert_to_srgb(read_raster(paths[0], max_pixels))
    changed_paths: set[Path] = set()  # Those whose values were converted or erased in reading.

    def read_pixels(path: Path, size: tuple[int, int]) -> Pixels:
        still = convert_to_srgb(read_raster(path, max_pixels))
        if still.frame_count > 1:
            raise InputError(f"{path.name} is an animation, but a frame must be a still image")
        if (still.width, still.height) != (first.width, first.height):
            raise InputError(
                f"{path.name} is {still.width}x{still.height}, "
                f"but {paths[0].name} is {first.width}x{first.height}"
            )
        if still.source.is_converted or still.source.has_hidden_colors():
            changed_paths.add(path)
        pixels = next(still.iter_frames()).pixels
        return pixels if size == pixels.shape[::-1] else resize_pixels(pixels, size)

    def iter_scaled_frames(indices: Sequence[int], size: tuple[int, int]) -> Iterator[Pixels]:
        return map_in_batches(lambda index: read_pixels(paths[index], size), indices)

    def iter_frames() -> Iterator[Frame]:
        frames = iter_scaled_frames(range(len(paths)), (first.width, first.height))
        return map(Frame, frames, durations)

    durations = (1000 / fps,) * len(paths)
    with wrap_input_errors(None):
        file_size = sum(map(os.path.getsize, paths))
    return Raster(
        first.width,
        first.height,
        len(paths),
        iter_frames,
        durations=durations,
        iter_scaled_frames=iter_scaled_frames,
        source=SourceInfo(
            is_video=True,
            file_size=file_size,
            is_converted=first.source.is_converted,
            has_hidden_colors=lambda: bool(changed_paths),
            notes=first.source.notes,
        ),
    )
