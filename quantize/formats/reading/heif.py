"""The AVIF and HEIC properties that Pillow does not report: CICP code points and play count."""

from __future__ import annotations

import re
import struct
from typing import IO

from PIL import Image

from quantize.color.encodings import CAMERA_TRANSFER_CODES, SRGB_TRANSFER_CODE, RgbEncoding
from quantize.errors import build_missing_extra_error
from quantize.formats.reading.decode import open_pillow_image, translate_decoder_errors

_MAX_HEADER_BYTES = 1 << 16
_MAX_PLAY_COUNT = 0xFFFF


def open_avif(file: IO[bytes]) -> Image.Image:
    header = file.read(_MAX_HEADER_BYTES).partition(b"mdat")[0]
    file.seek(0)
    image = open_pillow_image(file, "Avif")
    if color_box := re.search(rb"colrnclx\0(.)\0(.)", header, re.DOTALL):
        _record_cicp(image, ord(color_box[1]), ord(color_box[2]))
    image.info["loop"] = _parse_play_count(header)
    return image


def open_heic(file: IO[bytes]) -> Image.Image:
    """Open `file` with its primary image as the current frame."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise build_missing_extra_error("HEIC", "heic", "pillow-heif") from None
    with translate_decoder_errors():
        image: Image.Image = HeifImageFile(file)
    record_heic_cicp(image)
    return image


def record_heic_cicp(image: Image.Image) -> None:
    """Copy the current frame's nclx code points to `image.info["cicp"]`."""
    if nclx := image.info.get("nclx_profile"):
        _record_cicp(image, nclx["color_primaries"], nclx["transfer_characteristics"])


def _record_cicp(image: Image.Image, primaries: int, transfer: int) -> None:
    transfer = SRGB_TRANSFER_CODE if transfer in CAMERA_TRANSFER_CODES else transfer
    # Encoders that embed an ICC profile leave the code points at their sRGB defaults.
    encoding = RgbEncoding.from_codes(primaries, transfer)
    if not (image.info.get("icc_profile") and encoding and encoding.is_srgb):
        image.info["cicp"] = primaries, transfer


def _parse_play_count(header: bytes) -> int:
    """Return how often the animation plays; 0 is forever.

    In ISO 14496-12, an edit list flag enables repetition, and the count is the track duration
    divided by the segment duration. Version 1 boxes have 64-bit durations.
    """
    edit_list = header.partition(b"elst")[2]
    track_header = header.partition(b"tkhd")[2]
    if not edit_list or not track_header:
        return 0
    edit_list_version, edit_list_flags = struct.unpack_from("B2xB", edit_list)
    if not edit_list_flags & 1:
        return 1
    segment_duration = int.from_bytes(edit_list[8:16] if edit_list_version else edit_list[8:12])
    track_duration_field = track_header[28:36] if track_header[0] else track_header[20:24]
    is_indefinite = set(track_duration_field) == {0xFF}
    if not segment_duration or is_indefinite:
        return 0
    play_count = -(-int.from_bytes(track_duration_field) // segment_duration)  # Rounded up.
    return min(play_count, _MAX_PLAY_COUNT)
