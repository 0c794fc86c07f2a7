"""Decoding a Pillow image of any mode into oriented sRGB pixels, one band of rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from quantize.arrays import Uint8Array, iter_row_spans, iter_spans
from quantize.color.pixels import OPAQUE, PIXEL, RGB_BITS, Pixels, get_channels
from quantize.engine.runs import map_runs
from quantize.errors import InputError
from quantize.formats.pillow_internals import (
    get_png_raw_mode,
    open_with_plugin,
    read_png_low_bytes,
)
from quantize.formats.reading.arrays import build_label_levels, check_samples, to_uint8
from quantize.formats.reading.color import ColorEncoding, get_color_encoding
from quantize.model.raster import Tags
from quantize.parallel import map_in_parallel

DAMAGED_FILE_MESSAGE = "the file is damaged or truncated"

_BITS_PER_SAMPLE_TAG = 258
_PHOTOMETRIC_TAG = 262
ORIENTATION_TAG = 274
_X_RESOLUTION_TAG = 282
# For each EXIF orientation, a function that views the oriented image in the stored layout.
# Orientations 5 to 8 swap width and height.
_STORED_VIEWS: dict[int, Callable[[Pixels], Pixels]] = {
    1: lambda pixels: pixels,
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.T,
    6: lambda pixels: pixels.T[::-1],
    7: lambda pixels: pixels.T[::-1, ::-1],
    8: lambda pixels: pixels.T[:, ::-1],
}
# These convert to 8-bit RGBA without loss.
_LOSSLESS_MODES = ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX")
# Pillow scales 2-bit and 4-bit gray samples to 8 bits, but not their color key.
_COLOR_KEY_SCALES = {"L;2": 85, "L;4": 17}
_BAND_PIXELS = 1 << 17
_BANDS_PER_TASK = 8
_MAX_DPI = 1e7


class DecodedImage(NamedTuple):
    pixels: Pixels
    tags: Tags
    notes: tuple[str, ...]
    is_converted: bool
    has_hidden_colors: bool
    """Whether RGB values under alpha 0 were erased."""


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Raise any exception from a third-party decoder as an InputError that quotes it.

    Decoders raise arbitrary types for bad data. Enclose only the calls into them, so that a bug
    in this package is not reported as a damaged file.
    """
    try:
        yield
    except (MemoryError, Image.DecompressionBombError):
        raise  # `wrap_decoder_errors` has specific messages for these.
    except Exception as error:
        cause = " ".join(str(error).split()) or repr(error)
        raise InputError(
            f"{DAMAGED_FILE_MESSAGE}, or its encoding is not supported ({cause})"
        ) from error


def build_damaged_file_error(cause: str) -> InputError:
    return InputError(f"{DAMAGED_FILE_MESSAGE} ({cause})")


def open_pillow_image(file: IO[bytes], plugin: str) -> Image.Image:
    """Parse the header of `file` with the Pillow `plugin`. Raise InputError if that fails."""
    with translate_decoder_errors():
        return open_with_plugin(file, plugin)


def decode_image(
    image: Image.Image, streamed_bands: Iterator[Image.Image] | None = None
) -> DecodedImage:
    """Return the pixels and tags of `image`, which is loaded but not otherwise modified.

    If `streamed_bands` is given, it supplies the rows from top to bottom, and `image` stays
    unloaded.
    """
    raw_mode = get_png_raw_mode(image)
    color_key = image.info.get("transparency")
    if isinstance(color_key, int) and raw_mode in _COLOR_KEY_SCALES and color_key < 16:
        color_key *= _COLOR_KEY_SCALES[raw_mode]
    needs_low_bytes = raw_mode == "RGB;16B" and color_key is not None
    with translate_decoder_errors():
        low_bytes = read_png_low_bytes(image) if needs_low_bytes else None
        if streamed_bands is None:
            image.load()
    color_encoding = get_color_encoding(image.info, image.mode)
    orientation = get_orientation(image)
    width, height = image.size
    pixels = np.empty((width, height) if orientation > 4 else (height, width), PIXEL)
    stored_view = _STORED_VIEWS[orientation](pixels)
    tiff_tags = getattr(image, "tag_v2", {})
    has_high_bit_depth = (
        ";16" in (raw_mode or "")
        or max(tiff_tags.get(_BITS_PER_SAMPLE_TAG, (8,))) > 8
        or image.info.get("bit_depth", 8) > 8
    )
    is_converted = (
        has_high_bit_depth or color_encoding.changes_pixels or image.mode not in _LOSSLESS_MODES
    )
    row_spans = list(iter_row_spans((height, width), _BAND_PIXELS))

    label_levels = None
    if image.mode.startswith("I"):
        full_scale = 4095 if tiff_tags.get(_BITS_PER_SAMPLE_TAG) == (12,) else 0xFFFF
        label_levels = build_label_levels(np.asarray(image), full_scale)
    notes = color_encoding.notes
    if label_levels is not None:
        notes = (*notes, "the 16-bit values were read as labels and given distinct 8-bit levels")
    has_hidden_colors = False

    def store_band(top: int, band: Image.Image, band_low_bytes: Image.Image | None = None) -> None:
        nonlocal has_hidden_colors
        band = _reduce_to_8_bits(band, color_key, band_low_bytes, tiff_tags, label_levels)
        band_pixels, is_erased = _pack_band(band, color_encoding)
        stored_view[top : top + band.height] = band_pixels
        if is_erased:
            has_hidden_colors = True

    def store_bands(band_span: slice) -> None:
        for rows in row_spans[band_span]:
            box = (0, rows.start, width, rows.stop)
            store_band(rows.start, image.crop(box), low_bytes and low_bytes.crop(box))

    if streamed_bands is None:
        map_in_parallel(store_bands, iter_spans(len(row_spans), _BANDS_PER_TASK))
    else:
        top = 0
        for band in streamed_bands:
            store_band(top, band)
            top += band.height
    tags = color_encoding.tags._replace(dpi=_get_dpi(image, orientation))
    return DecodedImage(pixels, tags, notes, is_converted, has_hidden_colors)


def convert_table(table: Uint8Array, image: Image.Image) -> Uint8Array:
    """Convert the (n, 4) RGBA `table` of `image` as `decode_image` converts its pixels."""
    color_encoding = get_color_encoding(image.info, image.mode)
    if not color_encoding.changes_pixels:
        return table
    colors = _pack_opaque_band(Image.fromarray(table[None]), color_encoding)[0]
    return np.column_stack([get_channels(colors)[:, :3], table[:, 3]])


def _reduce_to_8_bits(
    band: Image.Image,
    color_key: Any,
    low_bytes: Image.Image | None,
    tiff_tags: Any,
    label_levels: Uint8Array | None,
) -> Image.Image:
    """Return `band` with 8-bit samples, and with `color_key` converted to an alpha channel."""
    has_high_bit_depth = band.mode == "F" or band.mode.startswith("I")
    if not has_high_bit_depth and (color_key is None or band.mode not in ("L", "RGB")):
        return band
    samples = np.asarray(band)
    if band.mode == "I":
        if samples.min() < 0 or samples.max() > 0xFFFF:
            raise InputError("integer samples must be in the range 0 to 65535")
        samples = samples.astype(np.uint16)
    check_samples(samples)
    if label_levels is not None:
        levels = label_levels[samples]
    else:
        # Pillow neither scales nor inverts TIFF samples of more than 8 bits.
        is_12_bit = tiff_tags.get(_BITS_PER_SAMPLE_TAG) == (12,)
        levels = to_uint8(samples / 4095 if is_12_bit else samples)
    if has_high_bit_depth and tiff_tags.get(_PHOTOMETRIC_TAG) == 0:  # WhiteIsZero.
        levels = 255 - levels
    if color_key is None:
        return Image.fromarray(levels)
    if low_bytes:
        samples = samples.astype(np.uint16) << 8 | np.asarray(low_bytes)
    is_opaque = (np.atleast_3d(samples) != np.array(color_key)).any(axis=2)
    return Image.fromarray(np.dstack([levels, is_opaque * np.uint8(255)]))


def _pack_band(band: Image.Image, color_encoding: ColorEncoding) -> tuple[Pixels, bool]:
    """Return the (h, w) sRGB pixels of `band`, and whether RGB values under alpha 0 were erased."""
    if not band.has_transparency_data:
        return _pack_opaque_band(band, color_encoding), False
    if band.mode == "La":
        band = band.convert("LA")
    band = _convert_mode(band, "RGBA")
    pixels = _to_pixels(band, "RGBA")
    if color_encoding.changes_pixels:
        pixels = _pack_opaque_band(band, color_encoding) & (pixels | RGB_BITS)
    visible_pixels = pixels * (pixels > RGB_BITS)
    return visible_pixels, not np.array_equal(visible_pixels, pixels)


def _pack_opaque_band(band: Image.Image, color_encoding: ColorEncoding) -> Pixels:
    """Return the (h, w) sRGB pixels of `band` with alpha set to 255."""
    transform = color_encoding.transform
    if transform and transform.input_mode != "RGB":
        band = transform.apply(_convert_mode(band, transform.input_mode))
        return _to_pixels(band, "RGBX") | OPAQUE
    if band.mode == "RGBA":
        pixels = _to_pixels(band, "RGBA") | OPAQUE
    else:
        pixels = _to_pixels(_convert_mode(band, "RGB"), "RGBX") | OPAQUE
    if not color_encoding.changes_pixels:
        return pixels
    convert_colors = partial(_convert_colors_to_srgb, color_encoding)
    return map_runs(convert_colors, pixels.reshape(-1)).reshape(pixels.shape)


def _convert_colors_to_srgb(color_encoding: ColorEncoding, colors: Pixels) -> Pixels:
    if color_encoding.transform:
        row = Image.frombytes("RGB", (len(colors), 1), get_channels(colors), "raw", "RGBX")
        return _to_pixels(color_encoding.transform.apply(row), "RGBX").ravel() | OPAQUE
    assert color_encoding.encoding
    return color_encoding.encoding.to_srgb(get_channels(colors[None])).ravel()


def _convert_mode(band: Image.Image, mode: str) -> Image.Image:
    if band.mode == mode:
        return band
    with translate_decoder_errors():  # Pillow parses the palette and its transparency here.
        return band.convert(mode)


def _to_pixels(band: Image.Image, raw_mode: str) -> Pixels:
    return np.frombuffer(band.tobytes("raw", raw_mode), PIXEL).reshape(band.height, band.width)


def apply_orientation(stored_pixels: Pixels, orientation: int) -> Pixels:
    """Return a copy of `stored_pixels`, rotated and mirrored by the EXIF `orientation`."""
    shape = stored_pixels.shape[::-1] if orientation > 4 else stored_pixels.shape
    pixels = np.empty(shape, PIXEL)
    _STORED_VIEWS[orientation](pixels)[...] = stored_pixels
    return pixels


def restore_stored_layout(pixels: Pixels, orientation: int) -> Pixels:
    """Invert `apply_orientation`."""
    return np.ascontiguousarray(_STORED_VIEWS[orientation](pixels))


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation (1 to 8) that remains to be applied to `image`.

    Pillow applies the orientation of a TIFF or HEIC while loading it, and resets the tag.
    """
    if not image.info.keys() & {"exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif"}:
        return 1
    try:
        # The PNG override of getexif would decode the pixels to reach the chunks after them.
        orientation = Image.Image.getexif(image).get(ORIENTATION_TAG)
    except Exception:  # Damaged EXIF raises arbitrary types, and the pixels may still be valid.
        return 1
    return int(orientation) if orientation in _STORED_VIEWS else 1


def _get_dpi(image: Image.Image, orientation: int) -> tuple[float, float] | None:
    """Return the (x, y) resolution after `orientation`, or None if it is absent or invalid."""
    if "dpi" not in image.info:
        return None
    if hasattr(image, "tag_v2") and _X_RESOLUTION_TAG not in image.tag_v2:
        return None  # Pillow reports 1 dpi for a TIFF without a resolution.
    try:
        x_dpi, y_dpi = map(float, image.info["dpi"])
    except (TypeError, ValueError):  # Pillow passes on tag values of any type.
        return None
    if not all(math.isfinite(dpi) and 0 < dpi < _MAX_DPI for dpi in (x_dpi, y_dpi)):
        return None
    return (y_dpi, x_dpi) if orientation > 4 else (x_dpi, y_dpi)
