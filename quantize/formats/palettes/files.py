"""Palette format selection: by the file's signature if it has one, else by its suffix."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from quantize.errors import InputError, OptionError, OutputError
from quantize.formats.palettes import adobe, charts, document, images, krita, raw, riff, text
from quantize.formats.reading.input_formats import IMAGE_SUFFIXES
from quantize.formats.reading.sources import wrap_input_errors
from quantize.model.palette import Swatch

_MAX_FILE_BYTES = 1 << 23
_SIGNATURE_BYTES = 64
_UTF8_BOM = b"\xef\xbb\xbf"

Reader = Callable[[bytes], list[Swatch]]


class PaletteFormat(NamedTuple):
    read: Reader | None
    write: Callable[[list[Swatch]], bytes]
    supports_alpha: bool = True


PALETTE_FORMATS = {
    ".gpl": PaletteFormat(text.read_gpl, text.write_gpl),
    ".hex": PaletteFormat(text.read_hex, text.write_hex),
    ".pal": PaletteFormat(raw.read_raw_or_jasc, text.write_pal, supports_alpha=False),
    ".act": PaletteFormat(adobe.read_act, adobe.write_act),
    ".ase": PaletteFormat(adobe.read_ase, adobe.write_ase, supports_alpha=False),
    ".json": PaletteFormat(document.read_json, document.write_json),
    ".png": PaletteFormat(images.read_image, images.write_strip),
    ".css": PaletteFormat(None, text.write_css),
}

_READERS_BY_SUFFIX: dict[str, Reader] = {
    **{
        suffix: palette_format.read
        for suffix, palette_format in PALETTE_FORMATS.items()
        if palette_format.read
    },
    ".psppalette": text.read_pal,
    ".lmp": raw.read_raw,
    ".kpl": krita.read_kpl,
    ".txt": text.read_paint_net,
    ".aco": adobe.read_aco,
    ".csv": charts.read_csv,
    ".tsv": charts.read_csv,
}
_READERS_BY_SIGNATURE: dict[bytes, Reader] = {
    rb"GIMP Palette": text.read_gpl,
    rb"JASC-PAL": text.read_pal,
    rb";\s*paint\.net": text.read_paint_net,
    rb"RIFF....PAL ": riff.read_riff,
    rb"ASEF": adobe.read_ase,
}


def load_swatches(path: Path) -> list[Swatch]:
    with wrap_input_errors(str(path)), open(path, "rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
        suffix = path.suffix.lower()
        reader = _find_reader(data, suffix)
        if reader is images.read_image or (reader is None and suffix in IMAGE_SUFFIXES):
            return images.read_image(data + file.read())
        if reader is None:
            suffixes = ", ".join(_READERS_BY_SUFFIX)
            raise InputError(f"palettes are read from images and from {suffixes}")
        if not data:
            raise InputError("the file is empty")
        if len(data) > _MAX_FILE_BYTES:
            raise InputError(f"a palette file may have at most {_MAX_FILE_BYTES >> 20} MiB")
        return reader(data)


def _find_reader(data: bytes, suffix: str) -> Reader | None:
    header = data[:_SIGNATURE_BYTES].removeprefix(_UTF8_BOM).lstrip()
    for signature, reader in _READERS_BY_SIGNATURE.items():
        if re.match(b"(?is)" + signature, header):
            return reader
    return _READERS_BY_SUFFIX.get(suffix)


def get_palette_format(path: Path) -> PaletteFormat:
    if path.suffix.lower() not in PALETTE_FORMATS:
        raise OptionError(f"{path}: a palette file must end in {', '.join(PALETTE_FORMATS)}")
    return PALETTE_FORMATS[path.suffix.lower()]


def encode_swatches(swatches: list[Swatch], path: Path) -> bytes:
    """Return `swatches` in the format that the suffix of `path` selects."""
    palette_format = get_palette_format(path)
    if not palette_format.supports_alpha and any(swatch.rgba[3] < 255 for swatch in swatches):
        raise OutputError(f"{path}: {path.suffix} cannot hold transparency; use .json or .gpl")
    return palette_format.write(swatches)
