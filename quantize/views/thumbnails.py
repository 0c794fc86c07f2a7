"""The images that a report embeds for one file: the output itself, or a lossless crop of it."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np
from PIL import Image

from quantize.color.pixels import Pixels
from quantize.engine.metrics.measures import compute_differences
from quantize.engine.remap import Remapped
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.writing.formats import PNG
from quantize.formats.writing.pillow import build_paletted_image, encode_with_pillow
from quantize.model.raster import Frame, Raster
from quantize.views.preview import find_max_error_region
from quantize.views.sheet import fit_image, to_pil_image

ReportImages = dict[str, Any]
"""The data URLs `before` and `after`, and `exact`, which is True if `before` is lossless.

A crop adds the data URL `overview`, the `crop` box and the `frame` index.
"""

# The output formats that browsers can display.
_MIME_SUBTYPES = {"png": "png", "gif": "gif", "webp": "webp", "bmp": "bmp", "bmp24": "bmp"}
# An output that exceeds this fraction of the byte budget is cropped.
_MAX_OUTPUT_FRACTION = 0.7

# In pixels.
_MIN_SIDE = 8
_MAX_CROP_SIDE = 384
_MAX_OVERVIEW_SIDE = 640
_MAX_WEBP_SIDE = 16383


def build_report_images(
    original: Raster, remapped: Remapped, output_data: bytes, format_name: str, max_bytes: int
) -> ReportImages:
    """Return the images for one output file, in about `max_bytes` before Base64 encoding."""
    if format_name not in _MIME_SUBTYPES:
        output_data = PNG.write(remapped.to_indexed(original.tags), 1)
        format_name = PNG.name
    if len(output_data) <= _MAX_OUTPUT_FRACTION * max_bytes:
        before = to_pil_image(next(convert_to_srgb(original).iter_frames()).pixels)
        before_url, is_lossless = _encode_within_budget(before, max_bytes - len(output_data))
        after_url = _build_data_url(output_data, _MIME_SUBTYPES[format_name])
        return {"before": before_url, "after": after_url, "exact": is_lossless}

    frame_index, pixels = _find_max_error_frame(original, remapped)
    indices = remapped.frames[frame_index]
    crop_side = min(max(int((max_bytes / 5) ** 0.5), _MIN_SIDE), _MAX_CROP_SIDE)
    crop_box = find_max_error_region(pixels, remapped.table.colors, indices, crop_side)
    after = build_paletted_image(indices, remapped.table.output_rgba)
    before_crop, after_crop = (
        encode_with_pillow(image.crop(crop_box), "WebP", lossless=True, quality=20, method=1)
        for image in (to_pil_image(pixels), after)
    )
    overview = fit_image(after, (_MAX_OVERVIEW_SIDE, _MAX_OVERVIEW_SIDE), upscale=False)
    remaining_bytes = max_bytes - len(before_crop) - len(after_crop)
    overview_url, _ = _encode_within_budget(overview, remaining_bytes)
    return {
        "before": _build_data_url(before_crop, "webp"),
        "after": _build_data_url(after_crop, "webp"),
        "exact": True,
        "overview": overview_url,
        "crop": crop_box,
        "frame": frame_index,
    }


def _find_max_error_frame(original: Raster, remapped: Remapped) -> tuple[int, Pixels]:
    """Return the index and original pixels of the frame with the largest subsampled error."""

    def compute_error(index_and_frame: tuple[int, Frame]) -> float:
        frame_index, frame = index_and_frame
        output_pixels = remapped.table.colors[remapped.frames[frame_index][::4, ::4]]
        differences = compute_differences(frame.pixels[::4, ::4].copy(), output_pixels)
        return float(np.square(differences).sum())

    frame_index, frame = max(enumerate(original.iter_frames()), key=compute_error)
    return frame_index, frame.pixels


def _encode_within_budget(image: Image.Image, max_bytes: int) -> tuple[str, bool]:
    """Return (WebP data URL, is_lossless), downscaling `image` until it fits `max_bytes`.

    Downscaling stops at _MIN_SIDE, even if the result is still too large.
    """
    max_bytes = max(max_bytes, 0)
    is_lossless = image.width * image.height < 3 * max_bytes and max(image.size) <= _MAX_WEBP_SIDE
    estimated_side = max(int((max_bytes * 12) ** 0.5), _MIN_SIDE)
    side = min(max(image.size), _MAX_WEBP_SIDE, estimated_side)
    while True:
        candidate = image if is_lossless else fit_image(image, (side, side), upscale=False)
        data = encode_with_pillow(
            candidate, "WebP", method=1, lossless=is_lossless, quality=20 if is_lossless else 90
        )
        if len(data) <= max_bytes or (not is_lossless and side <= _MIN_SIDE):
            return _build_data_url(data, "webp"), is_lossless
        if not is_lossless:
            side = max(int(side * 0.9 * (max_bytes / len(data)) ** 0.5), _MIN_SIDE)
        is_lossless = False


def _build_data_url(data: bytes, mime_subtype: str) -> str:
    return f"data:image/{mime_subtype};base64,{base64.b64encode(data).decode()}"
