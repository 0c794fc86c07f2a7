"""Conversion of indexed images to Pillow images, and encoding with Pillow's writers."""

from __future__ import annotations

import importlib
import io
from typing import Any

from PIL import Image

from quantize.arrays import Uint8Array
from quantize.model.raster import IndexedImage


def build_paletted_image(indices: Uint8Array, table: Uint8Array) -> Image.Image:
    """Return a mode P image with a copy of the (h, w) `indices` and the (n, 4) RGBA `table`."""
    image = Image.frombytes("P", indices.shape[::-1], indices.tobytes())
    if table[:, 3].min() < 255:
        image.putpalette(table.tobytes(), "RGBA")
    else:
        image.putpalette(table[:, :3].tobytes())
    return image


def encode_with_pillow(image: Image.Image, plugin: str, **save_options: Any) -> bytes:
    # Without this import, save() would load every Pillow plugin.
    importlib.import_module(f"PIL.{plugin}ImagePlugin")
    file = io.BytesIO()
    image.save(file, plugin, **save_options)
    return file.getvalue()


def write_tiff(image: IndexedImage, compression: int) -> bytes:
    pil_image = build_paletted_image(image.frames[0], image.table)
    if pil_image.has_transparency_data:
        # TIFF's color map has no alpha, so alpha is stored as a second channel.
        alpha_channel = pil_image.convert("RGBA").getchannel("A")
        pil_image = Image.merge("LA", [Image.fromarray(image.frames[0]), alpha_channel])
        pil_image.putpalette(image.table[:, :3].tobytes())
    save_options = {"dpi": image.tags.dpi} if image.tags.dpi else {}
    return encode_with_pillow(pil_image, "Tiff", compression="tiff_adobe_deflate", **save_options)
