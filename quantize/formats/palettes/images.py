"""Images as palettes: an indexed image's table, an image's distinct colors, and swatch strips."""

from __future__ import annotations

import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from quantize.color.parsing import parse_color
from quantize.color.pixels import MAX_COLORS, PIXEL, get_channels
from quantize.engine.stored_indices import remove_padding
from quantize.errors import InputError, Message, OutputError
from quantize.formats.reading.indexed import read_color_table
from quantize.formats.reading.input_formats import detect_format, open_image
from quantize.formats.reading.sources import read_file_info, read_raster
from quantize.formats.writing.formats import PNG
from quantize.formats.writing.pillow import encode_with_pillow
from quantize.model.palette import Swatch, stack_rgba
from quantize.model.raster import IndexedImage

# An image with more distinct colors is not accepted as a palette.
_MAX_DISTINCT_COLORS = 4096
_SWATCH_SIDE_PIXELS = 32
# What Pillow's plugins raise for a malformed header.
_HEADER_ERRORS = (OSError, SyntaxError, ValueError, TypeError, LookupError, EOFError, struct.error)


def read_image(data: bytes) -> list[Swatch]:
    file = io.BytesIO(data)
    input_format = detect_format(file)
    try:
        image = open_image(file, input_format)
    except InputError:
        raise
    except _HEADER_ERRORS as error:
        raise InputError(f"the image header is damaged or unsupported ({error})") from error
    return extract_swatches(image)


def extract_swatches(image: Image.Image) -> list[Swatch]:
    """Return an indexed image's table, or else the distinct colors in order of first occurrence."""
    pixels = next(read_raster(image, frame=0).iter_frames()).pixels
    table = read_color_table(image)
    if table is not None and image.mode != "PA":
        if image.format in ("GIF", "TIFF"):
            table = remove_padding(table, int(np.asarray(image).max()) + 1)
        return [Swatch(parse_color(row)) for row in table.tolist()]
    if Image.fromarray(get_channels(pixels)).getcolors(_MAX_DISTINCT_COLORS) is None:
        raise InputError(
            Message(
                "an image with over {} colors cannot be used as a palette; make one with `extract`",
                _MAX_DISTINCT_COLORS,
            )
        )
    _, first_indices = np.unique(pixels, return_index=True)
    colors = pixels.reshape(-1)[np.sort(first_indices)].astype(PIXEL)
    return [Swatch(parse_color(row)) for row in get_channels(colors).tolist()]


def is_non_palette_image(path: Path) -> bool:
    """Return True if `path` is an image other than a swatch strip, as write_strip produces."""
    try:
        contents = read_file_info(path) if path.is_file() else None
    except InputError:
        return False
    if contents is None or contents.height == 1:
        return False
    return not (contents.height == _SWATCH_SIDE_PIXELS and _has_identical_rows(path))


def _has_identical_rows(path: Path) -> bool:
    pixels = next(read_raster(path, frame=0).iter_frames()).pixels
    return bool((pixels == pixels[0]).all())


def write_strip(swatches: list[Swatch]) -> bytes:
    """Return a PNG with one square per swatch, or one pixel each above MAX_COLORS swatches."""
    if not swatches:
        raise OutputError("a swatch strip needs at least one color")
    table = stack_rgba(swatches)
    if len(table) > MAX_COLORS:
        return encode_with_pillow(Image.fromarray(table[None]), "Png")
    row = np.arange(len(table), dtype=np.uint8).repeat(_SWATCH_SIDE_PIXELS)
    indices = np.tile(row, (_SWATCH_SIDE_PIXELS, 1))
    return PNG.write(IndexedImage([indices], [0], table), 1)
