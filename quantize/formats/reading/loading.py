"""Loading a source as a prepared raster or as a color histogram."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Floats, Mask, Uint8Array
from quantize.color.pixels import OPAQUE, get_channels
from quantize.engine.histogram import EXACT_COUNT_MAX_COLORS, Histogram, build_raster_histogram
from quantize.engine.prepare import map_frames, prepare_raster
from quantize.errors import Message, OptionError
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.reading.sources import Source, is_rereadable, read_raster
from quantize.model.options import FIT_MODES
from quantize.model.raster import Frame, Raster
from quantize.model.settings import InputSettings

ProgressCallback = Callable[[int, int], None]
"""Called with (completed frames, total frames) during each pass over an animation."""

# For extraction, a large JPEG is decoded at 1/2 to 1/8 scale, down to about this size in pixels.
_EXTRACTION_MIN_SIZE = (256, 256)


def load_image(
    source: Source | Raster,
    settings: InputSettings,
    progress: ProgressCallback | None = None,
) -> Raster:
    """Read `source` and apply `settings`."""
    weights = settings.weights
    if not isinstance(source, Raster):
        raster = read_raster(source, settings.max_pixels, settings.frame)
    elif settings.frame is None:
        raster = source
    else:
        raise OptionError(Message("`frame` applies only to files; index the list instead"))
    prepared_weights = None if weights is None else _prepare_weights(weights, raster, settings)
    if not settings.carries_color_tags:
        raster = convert_to_srgb(raster)
    raster = prepare_raster(raster, settings)._replace(weights=prepared_weights)
    if progress is None or raster.frame_count == 1:
        return raster

    def iter_frames() -> Iterator[Frame]:
        for completed_count, frame in enumerate(raster.iter_frames(), 1):
            yield frame
            progress(completed_count, max(completed_count, raster.frame_count))

    return raster._replace(iter_frames=iter_frames)


def count_visible_colors(
    source: Source,
    settings: InputSettings,
    sample: int | str | None,
    mask: NDArray[Any] | None = None,
) -> tuple[Histogram, tuple[str, ...]]:
    """Return the opaque histogram of `source` for extraction, and the notes from reading it."""
    can_downscale = (
        mask is None and sample is None and not settings.resize and is_rereadable(source)
    )
    min_size = _EXTRACTION_MIN_SIZE if can_downscale else None
    raster = read_raster(source, settings.max_pixels, settings.frame, min_size)
    downscale_factor = raster.source.downscale_factor
    is_included = None if mask is None else _prepare_mask(mask, raster, settings)
    raster = prepare_raster(convert_to_srgb(raster), settings)
    if is_included is not None:  # Applied last, since a background would fill the masked pixels.
        raster = map_frames(raster, lambda pixels: pixels * is_included)
    histogram = build_raster_histogram(raster, sample)
    if downscale_factor > 1 and len(histogram.colors) <= EXACT_COUNT_MAX_COLORS:
        # Downscaling may have averaged colors away. Setting `sample` forces a full-size decode.
        return count_visible_colors(source, settings, raster.pixel_count, mask)
    return histogram.scale_counts(downscale_factor**2).remove_alpha(), raster.source.notes


def _prepare_mask(mask: NDArray[Any], raster: Raster, settings: InputSettings) -> Mask:
    """Return where the (h, w) `mask` is nonzero, after the geometry of `settings`."""
    expected_shape = raster.height, raster.width
    if mask.shape != expected_shape:
        raise OptionError(f"`mask` must have the image's shape, {expected_shape}; got {mask.shape}")
    return _transform_plane(mask.astype(bool), settings._replace(resample="nearest")) > 0


def _transform_plane(plane: NDArray[Any], settings: InputSettings) -> Uint8Array:
    """As a gray image padded with black, `plane` goes through the same geometry as the pixels."""
    plane_settings = settings._replace(background=None, padding_color=OPAQUE)
    frame = next(prepare_raster(read_raster(plane[..., None]), plane_settings).iter_frames())
    return get_channels(frame.pixels)[..., 0]


def _prepare_weights(weights: NDArray[Any], raster: Raster, settings: InputSettings) -> Floats:
    """Validate the (h, w) `weights`, then crop, pad and rotate them to match the image."""
    expected_shape = raster.height, raster.width
    if raster.source.is_color_rows and weights.ndim == 1:
        weights = weights[None]
    if weights.shape != expected_shape or weights.dtype.kind not in "biuf":
        raise OptionError(
            Message(
                "`weights` must be numbers in the image's shape, {}; got {}",
                expected_shape,
                weights.shape,
            )
        )
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise OptionError(Message("`weights` must be finite, not negative, and not all zero"))
    if settings.fit == FIT_MODES[0]:
        return np.rot90(weights, -settings.rotate // 90).astype(np.float32)
    return _transform_plane(weights / float(weights.max()), settings).astype(np.float32)
