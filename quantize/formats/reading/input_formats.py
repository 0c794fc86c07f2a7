"""Detecting a file's format from its signature, and opening it with that format's decoder only."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from functools import partial
from typing import IO, NamedTuple

from PIL import Image

from quantize.errors import InputError
from quantize.formats.pillow_internals import GRAY_TABLE_LENGTH
from quantize.formats.reading.bmp import open_bmp
from quantize.formats.reading.decode import open_pillow_image
from quantize.formats.reading.heif import open_avif, open_heic
from quantize.formats.reading.minor_formats import open_ico, open_tga, open_with_imageio
from quantize.formats.reading.png import open_png

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".webp", ".avif", ".bmp"}
    | {".dib", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif", ".hif"}
    | {".tga", ".ico", ".qoi", ".pcx", ".dds"}
)
SIGNATURE_BYTES = 48
"""The length of the file prefix that `detect_format` examines."""


_MINOR_FORMAT_OPENERS = {"tga": open_tga, "ico": open_ico}
# TGA has no signature, so its pattern is that of a plausible header.
MINOR_FORMAT_SIGNATURES = {
    "qoi": rb"qoif",
    "dds": rb"DDS \x7c\0\0\0",
    "ico": rb"\0\0\x01\0[^\0]\0",
    "pcx": rb"\x0a[\0\x02\x03\x05]\x01[\x01\x02\x04\x08]",
    "tga": rb".(\x01[\x01\x09]|[\0\x01][\x02\x03\x0a\x0b]).{13}[\x01\x08\x10\x18\x20]",
}


class InputFormat(NamedTuple):
    name: str
    signature: bytes
    """A regular expression that matches the start of the file."""
    open: Callable[[IO[bytes]], Image.Image]
    default_format: str | None = None
    """The output format of an animation when none is requested."""
    is_video: bool = False


def _open_gif(file: IO[bytes]) -> Image.Image:
    (screen_flags,) = struct.unpack("10xB", file.read(11))
    file.seek(0)
    image = open_pillow_image(file, "Gif")
    has_global_table = screen_flags & 0x80
    image.info[GRAY_TABLE_LENGTH] = 2 << (screen_flags & 7) if has_global_table else 256
    return image


def _reject_video(file: IO[bytes]) -> Image.Image:
    raise InputError("expected an image; got a video")


# Signatures are tested in this order. AVIF, HEIC and MP4 share the ISO base media container and
# differ in the brands of its ftyp box.
INPUT_FORMATS = {
    input_format.name: input_format
    for input_format in (
        InputFormat("png", rb"\x89PNG\r\n\x1a\n", open_png),
        InputFormat("jpeg", rb"\xff\xd8\xff", partial(open_pillow_image, plugin="Jpeg")),
        InputFormat("gif", rb"GIF8[79]a", _open_gif, "gif"),
        InputFormat("webp", rb"RIFF....WEBP", partial(open_pillow_image, plugin="WebP"), "webp"),
        InputFormat("tiff", rb"II[*+]\0|MM\0[*+]", partial(open_pillow_image, plugin="Tiff")),
        InputFormat("bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0", open_bmp),
        InputFormat("pnm", rb"P[1-6][\s#]", partial(open_pillow_image, plugin="Ppm")),
        InputFormat("avif", rb"....ftyp(....){0,7}avi[fs]", open_avif),
        InputFormat("heic", rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", open_heic),
        InputFormat(
            "video",
            rb"....(ftyp|moov|wide|mdat)|\x1a\x45\xdf\xa3|RIFF....AVI ",
            _reject_video,
            "gif",
            is_video=True,
        ),
        *(
            InputFormat(name, signature, _MINOR_FORMAT_OPENERS.get(name, open_with_imageio))
            for name, signature in MINOR_FORMAT_SIGNATURES.items()
        ),
    )
}


def detect_format(file: IO[bytes]) -> InputFormat:
    file.seek(0)
    prefix = file.read(SIGNATURE_BYTES)
    file.seek(0)
    if not prefix:
        raise InputError("the file is empty")
    for input_format in INPUT_FORMATS.values():
        if re.match(input_format.signature, prefix, re.DOTALL):
            return input_format
    raise InputError(
        "not a JPEG, PNG, GIF, WebP, AVIF, HEIC, TIFF, BMP, PNM, TGA, ICO, QOI, PCX or DDS image"
    )


def open_image(file: IO[bytes], input_format: InputFormat | None = None) -> Image.Image:
    """Parse the header of `file` without decoding pixels. `input_format` is detected if None."""
    file.seek(0)
    return (input_format or detect_format(file)).open(file)
