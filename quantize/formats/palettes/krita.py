"""Krita's .kpl: a ZIP archive with the colors in XML, and their ICC profiles."""

from __future__ import annotations

import io
import math
from typing import TYPE_CHECKING

import numpy as np

from quantize.color.parsing import Rgba, parse_color
from quantize.color.spaces import encode_srgb
from quantize.errors import InputError
from quantize.formats.palettes.adobe import convert_to_rgba
from quantize.formats.reading.decode import translate_decoder_errors
from quantize.model.palette import Swatch

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_MAX_MEMBER_BYTES = 1 << 23
_CHANNELS = {"sRGB": "rgb", "RGB": "rgb", "Gray": "g", "CMYK": "cmyk", "Lab": "Lab"}
_PILLOW_MODES = {"RGB": "RGB", "Gray": "L", "CMYK": "CMYK"}
# Part of the names of Krita's linear profiles, for which 8-bit levels would be too coarse.
_LINEAR_PROFILE_NAMES = ("sRGB-elle-V2-g10", "sRGB-elle-V4-g10", "scRGB", "Gray-D50-elle-V2-g10")


def read_kpl(data: bytes) -> list[Swatch]:
    """Return the colors group by group, each in the order of its grid."""
    from xml.etree import ElementTree
    from zipfile import ZipFile

    with translate_decoder_errors(), ZipFile(io.BytesIO(data)) as archive:

        def read_member(name: str) -> bytes:
            with archive.open(name) as member:
                return member.read(_MAX_MEMBER_BYTES)

        root = ElementTree.fromstring(read_member("colorset.xml"))
        names = set(archive.namelist())
        manifest = read_member("profiles.xml").strip() if "profiles.xml" in names else b""
        items = ElementTree.fromstring(manifest or b"<Profiles/>")
        filenames = {item.get("name"): item.get("filename") for item in items}
        used_spaces = {element.get("space") for element in root.iter()}
        profiles = {
            space: read_member(name)
            for space, name in filenames.items()
            if space in used_spaces and name in names
        }
    swatches = []
    for group in (root, *root.findall("Group")):
        for entry in sorted(group.findall("ColorSetEntry"), key=_get_position):
            name = entry.get("name", "")
            try:
                swatches.append(Swatch(_parse_entry(entry, profiles, root.get("version")), name))
            except (InputError, ValueError) as error:
                raise InputError(f"color {len(swatches) + 1}: {error}") from None
    return swatches


def _get_position(entry: Element) -> list[int]:
    position = entry.find("Position")
    fields = () if position is None else (position.get("row", ""), position.get("column", ""))
    return [int(field) if field.isdecimal() and len(field) < 9 else 0 for field in fields]


def _parse_entry(entry: Element, profiles: dict[str | None, bytes], version: str | None) -> Rgba:
    color = next((child for child in entry if child.tag in _CHANNELS), None)
    if color is None:
        raise InputError("only RGB, gray, CMYK and Lab colors are supported")
    values = tuple(float(color.get(channel, "nan")) for channel in _CHANNELS[color.tag])
    if not all(map(math.isfinite, values)):
        raise InputError("a channel is missing or not finite")
    space = color.get("space")
    if color.tag == "Lab":
        lightness, a, b = values
        if version == "1.0" and 0 <= min(values) <= max(values) <= 1:  # Normalized channels.
            return convert_to_rgba(b"LAB ", (lightness, 255 * a - 128, 255 * b - 128))
        return convert_to_rgba(b"LAB ", (lightness / 100, a, b))
    if (space or "").startswith(_LINEAR_PROFILE_NAMES):
        values = tuple(encode_srgb(np.array(values)) / 255)
    elif color.tag in _PILLOW_MODES and space in profiles:
        return _apply_profile(profiles[space], _PILLOW_MODES[color.tag], values)
    return convert_to_rgba(color.tag.upper().encode(), values)


def _apply_profile(profile: bytes, mode: str, values: tuple[float, ...]) -> Rgba:
    from PIL import Image

    from quantize.formats.reading.profiles import build_srgb_transform

    levels = np.rint(255 * np.clip(values, 0, 1)).astype(np.uint8)
    image = Image.frombytes(mode, (1, 1), levels.tobytes())
    if transform := build_srgb_transform(profile, mode):
        image = transform.apply(image)
    return parse_color(list(image.convert("RGB").tobytes()))
