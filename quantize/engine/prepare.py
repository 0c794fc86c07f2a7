"""Preprocessing before the histogram: frame rate, resizing, rotation and alpha."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from PIL import Image

from quantize.arrays import iter_row_spans, repeat_pixels
from quantize.color.pixels import (
    HALF_ALPHA,
    OPAQUE,
    PIXEL,
    TRANSPARENT,
    Pixels,
    clear_hidden_colors,
    flatten_alpha,
    get_channels,
    has_alpha,
    has_translucent,
    threshold_alpha,
)
from quantize.engine.timing import Timeline, build_timeline
from quantize.model.frames import FrameStore
from quantize.model.options import FIT_MODES
from quantize.model.raster import Frame, Raster, check_pixel_count
from quantize.model.settings import InputSettings
from quantize.parallel import prefetch_items

# An animation is decoded once and cached if that takes at most this many bytes.
_MAX_CACHED_BYTES = 1 << 23
_MAX_CACHED_VIDEO_BYTES = 1 << 27
# Caching is abandoned if this fraction of the frames takes over twice its part of those bytes.
_MIN_PROJECTED_FRACTION = 0.1
# Pillow's `reducing_gap`: box-reduce to no less than this multiple of the size, then use Lanczos.
_REDUCING_GAP = 3


def prepare_raster(raster: Raster, settings: InputSettings) -> Raster:
    """Apply the timing, size, rotation and alpha `settings`, and enforce the pixel limit."""
    raster = raster._replace(resamples_nearest=settings.resample == "nearest")
    timeline = build_timeline(raster, settings.fps, settings.trim)
    frame_count = len(timeline) if timeline else raster.frame_count
    size = compute_fitted_size(raster.width, raster.height, settings.resize)
    exact_size = settings.resize if settings.fit != FIT_MODES[0] else None
    if exact_size:
        check_pixel_count(*exact_size, frame_count, settings.max_pixels)
        if settings.fit == "cover":
            raster = _crop_to_aspect_ratio(raster, exact_size)
            size = exact_size
        else:
            size = compute_fitted_size(raster.width, raster.height, exact_size, math.inf)
    is_final_size = not settings.is_size_searched(raster)
    if is_final_size:
        check_pixel_count(*size, frame_count, settings.max_pixels, is_resizable=True)
    raster = resample_raster(raster, timeline, size)
    if exact_size and exact_size != size:
        raster = _pad_to_size(raster, exact_size, settings.background or settings.padding_color)
    if quarter_turns := settings.rotate // 90:
        raster = _rotate_clockwise(raster, quarter_turns)
    if raster.frame_count > 1 and settings.play_count not in (None, raster.tags.play_count):
        tags = raster.tags._replace(play_count=settings.play_count or 0)
        raster = raster._replace(tags=tags).with_source(is_altered=True)
    raster = apply_alpha_options(raster, settings)
    return cache_small_raster(raster) if is_final_size else raster


def apply_alpha_options(raster: Raster, settings: InputSettings) -> Raster:
    if settings.background is not None or settings.alpha_threshold is not None:
        is_affected = has_translucent if settings.background is None else has_alpha
        is_altered = raster.source.is_altered or any(
            is_affected(pixels) for pixels, _ in raster.iter_frames()
        )
        raster = raster.with_source(is_altered=is_altered)
    if settings.background is not None:
        raster = _map_alpha_frames(raster, partial(flatten_alpha, backdrop=settings.background))
    if settings.alpha_threshold is not None:
        raster = binarize_alpha(raster, settings.alpha_threshold)
    return raster


def cache_small_raster(raster: Raster) -> Raster:
    """Cache the frames of `raster` if it is an animation that is small, or changes little."""
    max_bytes = _MAX_CACHED_VIDEO_BYTES if raster.source.is_video else _MAX_CACHED_BYTES
    is_large = PIXEL.itemsize * raster.pixel_count > max_bytes
    if raster.frame_count == 1 or (is_large and not raster.source.is_video):
        return raster
    if not is_large:
        return cache_frames(raster)
    frames, durations = FrameStore(max_memory_bytes=math.inf), []
    for pixels, duration in prefetch_items(raster.iter_frames()):
        frames.append(pixels)
        durations.append(duration)
        fraction = max(len(frames) / raster.frame_count, _MIN_PROJECTED_FRACTION)
        if frames.byte_count > min(2 * fraction, 1) * max_bytes:
            return raster
    return _replace_frames(raster, frames, durations)


def _replace_frames(raster: Raster, frames: Sequence[Pixels], durations: Sequence[float]) -> Raster:
    return raster._replace(
        frame_count=len(frames),
        durations=tuple(durations),
        iter_frames=lambda: map(Frame, frames, durations),
        iter_scaled_frames=None,
    )


def resample_raster(raster: Raster, timeline: Timeline | None, size: tuple[int, int]) -> Raster:
    """Return the frames in `timeline` (all if it is None), resized to `size` = (width, height)."""
    needs_resize = size != (raster.width, raster.height)
    if timeline is None and not needs_resize:
        return raster
    resampled = raster._replace(width=size[0], height=size[1], iter_scaled_frames=None)
    resampled = resampled.with_source(is_altered=True)
    resize = partial(_pick_nearest_pixels if raster.resamples_nearest else resize_pixels, size=size)
    decode_scaled = None if raster.resamples_nearest else raster.iter_scaled_frames
    if timeline is None and not decode_scaled:
        return map_frames(resampled, resize)
    durations = timeline or dict(enumerate(raster.durations))
    source_indices = list(durations)

    if decode_scaled:
        resampled = resampled._replace(
            iter_scaled_frames=lambda frame_indices, scaled_size: decode_scaled(
                [source_indices[index] for index in frame_indices], scaled_size
            )
        )

    def iter_frames() -> Iterator[Frame]:
        if decode_scaled:
            return map(Frame, decode_scaled(source_indices, size), durations.values())
        frames = (pixels for pixels, _ in raster.iter_selected_frames(source_indices))
        return map(Frame, map(resize, frames) if needs_resize else frames, durations.values())

    resampled = resampled._replace(
        frame_count=len(durations), durations=tuple(durations.values()), iter_frames=iter_frames
    )
    return cache_frames(resampled) if len(durations) == 1 else resampled


def _crop_to_aspect_ratio(raster: Raster, size: tuple[int, int]) -> Raster:
    """Return the largest centered crop of `raster` that has the aspect ratio of `size`."""
    width, height = compute_fitted_size(*size, (raster.width, raster.height), math.inf)
    if (width, height) == (raster.width, raster.height):
        return raster
    top = (raster.height - height) // 2
    left = (raster.width - width) // 2
    cropped = map_frames(
        raster, lambda pixels: pixels[top : top + height, left : left + width].copy()
    )
    return cropped._replace(width=width, height=height).with_source(is_altered=True)


def _pad_to_size(raster: Raster, size: tuple[int, int], color: int) -> Raster:
    """Center `raster` in `size`. Pad with `color`, or transparency if the first frame has alpha."""
    width, height = size
    if has_alpha(next(raster.iter_frames()).pixels):
        color = TRANSPARENT
    padded = map_frames(raster, partial(pad_pixels, size=size, color=color))
    return padded._replace(width=width, height=height).with_source(is_altered=True)


def pad_pixels(pixels: Pixels, size: tuple[int, int], color: int) -> Pixels:
    """Center `pixels` in `size` = (width, height)."""
    totals = size[1] - pixels.shape[0], size[0] - pixels.shape[1]
    margins = [(total // 2, total - total // 2) for total in totals]
    return np.pad(pixels, margins, constant_values=color) if any(totals) else pixels


def _rotate_clockwise(raster: Raster, quarter_turns: int) -> Raster:
    rotated = map_frames(raster, lambda pixels: np.rot90(pixels, -quarter_turns).copy())
    if quarter_turns % 2:
        tags = raster.tags._replace(dpi=raster.tags.dpi and raster.tags.dpi[::-1])
        rotated = rotated._replace(width=raster.height, height=raster.width, tags=tags)
    return rotated.with_source(is_altered=True)


def binarize_alpha(raster: Raster, threshold: int = HALF_ALPHA) -> Raster:
    return _map_alpha_frames(raster, partial(threshold_alpha, threshold=threshold))


def compute_fitted_size(
    width: float, height: float, max_size: tuple[int, int] | None, max_scale: float = 1
) -> tuple[int, int]:
    """Scale (width, height) uniformly to fit in `max_size`, by a factor of at most `max_scale`."""
    scale = min(max_scale, max_size[0] / width, max_size[1] / height) if max_size else 1
    return max(1, round(width * scale)), max(1, round(height * scale))


def resize_pixels(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Resize (h, w) `pixels` to `size` = (width, height) with a Lanczos filter.

    Pixel art that was upscaled by exactly the inverse factor is subsampled, so it stays sharp.
    """
    height, width = pixels.shape
    new_width, new_height = size
    factor = width // new_width
    if (factor * new_width, factor * new_height) == (width, height):
        subsampled = pixels[::factor, ::factor]
        blocks = pixels.reshape(new_height, factor, new_width, factor)
        # Comparing band by band rejects a photo after the first band.
        bands = iter_row_spans((new_height, factor * width))
        if all((blocks[rows] == subsampled[rows, None, :, None]).all() for rows in bands):
            return subsampled.copy()
    mode = "RGBA" if has_alpha(pixels) else "RGBX"
    channels = get_channels(np.ascontiguousarray(pixels))
    image = Image.frombuffer(mode, (width, height), channels, "raw", mode, 0, 1)
    resized = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=_REDUCING_GAP)
    result: Pixels = np.asarray(resized).view(PIXEL)[..., 0]
    return clear_hidden_colors(result.copy()) if mode == "RGBA" else result | OPAQUE


def _pick_nearest_pixels(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Return the pixels under the centers of a grid of `size` = (width, height)."""
    sides = zip(pixels.shape, size[::-1], strict=True)
    return pixels[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in sides))]


def enlarge_raster(raster: Raster, scale: int) -> Raster:
    enlarged = map_frames(raster, partial(repeat_pixels, scale=scale))
    enlarged = enlarged._replace(width=scale * raster.width, height=scale * raster.height)
    return enlarged.with_source(is_altered=True, is_color_rows=False)


def _map_alpha_frames(raster: Raster, transform: Callable[[Pixels], Pixels]) -> Raster:
    """Apply the per-pixel `transform`, band by band, to the frames that have alpha."""

    def transform_frame(pixels: Pixels) -> Pixels:
        if not has_alpha(pixels):
            return pixels
        result = np.empty(pixels.shape, PIXEL)
        for rows in iter_row_spans(pixels.shape):
            result[rows] = transform(pixels[rows])
        return result

    return map_frames(raster, transform_frame)


def map_frames(raster: Raster, transform: Callable[[Pixels], Pixels]) -> Raster:
    """Apply `transform` to each frame: lazily for an animation, immediately for a still image."""

    def iter_frames() -> Iterator[Frame]:
        return (Frame(transform(pixels), duration) for pixels, duration in raster.iter_frames())

    transformed = raster._replace(iter_frames=iter_frames, iter_scaled_frames=None)
    return cache_frames(transformed) if raster.frame_count == 1 else transformed


def cache_frames(raster: Raster) -> Raster:
    """Decode all frames of `raster` now, and return a raster that iterates over them in memory."""
    return _replace_frames(raster, *zip(*raster.iter_frames(), strict=True))
