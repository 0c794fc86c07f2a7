"""All uses of Pillow's undocumented API. Each has a test in test_pillow_internals.py."""

from __future__ import annotations

import importlib
import io
from typing import IO, Any

import deflate
from PIL import Image, ImageFile

from quantize.arrays import Uint8Array

GRAY_TABLE_LENGTH = "gray_table_length"
"""Our key in `Image.info`. Pillow drops a BMP's or GIF's table if entry n is gray level n."""


def open_with_plugin(file: IO[bytes], plugin: str) -> ImageFile.ImageFile:
    """Open `file` with `plugin` alone. Unlike Image.open, this reads an MPO as a single JPEG."""
    module = importlib.import_module(f"PIL.{plugin}ImagePlugin")
    image: ImageFile.ImageFile = getattr(module, f"{plugin}ImageFile")(file)
    return image


def get_png_raw_mode(image: Image.Image) -> str | None:
    """Return the raw mode of an unloaded PNG, which sets the scale of its color key, or None."""
    tiles = getattr(image, "tile", None)
    return str(tiles[0].args) if tiles and image.format == "PNG" else None


def read_png_low_bytes(image: Any) -> Image.Image:
    """Return the low bytes of a 16-bit RGB PNG.

    Pillow keeps only the high bytes, so the file is decoded again as little-endian.
    """
    image.fp.seek(0)
    low_bytes = type(image)(image.fp)
    low_bytes.tile = [low_bytes.tile[0]._replace(args="RGB;16L")]
    low_bytes.load()
    return low_bytes  # type: ignore[no-any-return]


def unfilter_png_rows(mode: str, size: tuple[int, int], rows: bytes) -> Image.Image:
    """Decode filtered PNG `rows`. Pillow requires a zlib stream, so they are wrapped at level 0."""
    return Image.frombytes(mode, size, deflate.zlib_compress(rows, 0), "zip", mode)


def encode_gif_lzw(indices: Uint8Array, min_code_size: int) -> bytes:
    """Return the (h, w) `indices` as LZW-compressed GIF sub-blocks."""
    return Image.fromarray(indices).tobytes("gif", "L", min_code_size)


def get_image_file(image: Image.Image) -> IO[bytes] | None:
    """Return the open file of a multi-frame `image`. Loading a frame clears `image.fp`."""
    file = getattr(image, "fp", None) or getattr(image, "_fp", None)
    return file if isinstance(file, io.IOBase) else None  # type: ignore[return-value]


def is_unloaded(image: Image.Image) -> bool:
    """Return True if no pixel of `image` has been decoded, so that none can have been edited."""
    return getattr(image, "_im", image) is None
