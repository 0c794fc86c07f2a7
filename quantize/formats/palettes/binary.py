"""Field decoding for the binary palette formats. Malformed data raises InputError."""

from __future__ import annotations

import struct
from typing import Any

from quantize.errors import InputError


def unpack_fields(layout: str, data: bytes, offset: int, description: str) -> tuple[Any, ...]:
    """Return struct.unpack_from(layout, data, offset). `description` names the fields in errors."""
    try:
        return struct.unpack_from(layout, data, offset)
    except struct.error:
        raise InputError(f"{description} is missing or truncated") from None


def decode_color_name(data: bytes, color_number: int) -> str:
    """Decode a null-terminated UTF-16BE name."""
    try:
        return data.decode("utf-16-be").rstrip("\0")
    except UnicodeDecodeError:
        raise InputError(f"color {color_number}: the name is not valid UTF-16") from None
