"""The Palette type."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from quantize.arrays import Uint8Array
from quantize.color.parsing import Color, parse_color
from quantize.errors import InputError, OptionError, OutputError
from quantize.formats.atomic import write_atomically
from quantize.formats.palettes.named import BUILT_IN_PALETTES, get_built_in_palette
from quantize.formats.reading.sources import StrPath
from quantize.model.palette import DEFAULT_SORT, SORTS, Swatch, sort_swatches, stack_rgba


class Palette(Sequence[tuple[int, ...]]):
    """An immutable sequence of colors: (r, g, b) tuples, or (r, g, b, a) if any has alpha."""

    _is_first_also_opaque = False

    def __init__(
        self,
        colors: Iterable[Color] | NDArray[Any],
        names: Iterable[str] | None = None,
        shares: Iterable[float] | None = None,
    ) -> None:
        """`colors` are hex strings, CSS names, or rows of 3 or 4 numbers from 0 to 255."""
        if isinstance(colors, np.ndarray) and colors.dtype.kind == "f":
            colors = _round_levels(colors)
        if isinstance(colors, np.ndarray) and colors.dtype == np.uint8 and colors.shape[1:] == (4,):
            self._rgba: Uint8Array = colors.astype(np.uint8)
        else:
            items = _parse_color_list(colors) if isinstance(colors, str) else colors
            self._rgba = np.array([parse_color(color) for color in items], np.uint8).reshape(-1, 4)
        self._names = [""] * len(self) if names is None else [str(name) for name in names]
        self._shares = None if shares is None else np.array(list(shares), np.float64)
        if len(self._names) != len(self) or (shares is not None and len(self.shares) != len(self)):
            raise InputError(f"`names` and `shares` must have one item per color ({len(self)})")

    @classmethod
    def load(cls, source: StrPath) -> Palette:
        """Load a palette file, an indexed or few-color image, a built-in name, or "#000,red"."""
        if isinstance(source, str) and not os.path.isfile(source):
            if colors := get_built_in_palette(source):
                return cls(colors)
            without_functions = re.sub(r"(?i)(rgb|hsl)a?\([^()]*\)", "", source)
            if not re.search(r"[/\\]|\.[A-Za-z]\w*$", without_functions):
                return cls(source)
        from quantize.formats.palettes.files import load_swatches

        return cls.from_swatches(load_swatches(Path(source)))

    @classmethod
    def from_swatches(cls, swatches: list[Swatch]) -> Palette:
        shares = [swatch.share for swatch in swatches if swatch.share is not None]
        palette = cls(
            stack_rgba(swatches),
            [swatch.name for swatch in swatches],
            shares if len(shares) == len(swatches) else None,
        )
        palette._is_first_also_opaque = bool(swatches) and swatches[0].is_also_opaque
        return palette

    def save(self, path: StrPath) -> None:
        """Write, or replace, a .gpl, .hex, .pal, .act, .ase, .json, .css or .png palette."""
        from quantize.formats.palettes.files import encode_swatches
        from quantize.formats.palettes.images import is_non_palette_image

        if is_non_palette_image(Path(path)):
            raise OutputError(f"{path}: is an image, which a palette file may not overwrite")
        write_atomically(Path(path), encode_swatches(self.swatches, Path(path)))

    @property
    def colors(self) -> Uint8Array:
        """(n, 3) uint8 rows, or (n, 4) if any color has alpha."""
        return self._rgba[:, : 3 if (self._rgba[:, 3] == 255).all() else 4].copy()

    @property
    def rgba(self) -> Uint8Array:
        """(n, 4) uint8 rows."""
        return self._rgba.copy()

    @property
    def hex(self) -> list[str]:
        """The colors as "#rrggbb" strings; "#rrggbbaa" for a color with alpha."""
        return [swatch.hex for swatch in self.swatches]

    @property
    def names(self) -> list[str]:
        """The name of each color; an empty string if it has none."""
        return self._names.copy()

    @property
    def shares(self) -> NDArray[np.float64]:
        """Each color's fraction of the image's pixels. Uniform if there was no image."""
        if self._shares is None:
            return np.full(len(self), 1 / max(len(self), 1))
        return self._shares.copy()

    @property
    def text_colors(self) -> list[str]:
        """For each color, "#000000" or "#ffffff": the text color with the higher contrast."""
        return [swatch.text_contrast[0] for swatch in self.swatches]

    @property
    def contrasts(self) -> list[float]:
        """The WCAG contrast ratio of each color with its `text_colors` item, from 1 to 21."""
        return [swatch.text_contrast[1] for swatch in self.swatches]

    @property
    def swatches(self) -> list[Swatch]:
        """Each color with its name, and its share if that was measured."""
        shares = [None] * len(self) if self._shares is None else self._shares.tolist()
        is_also_opaque = [self._is_first_also_opaque, *[False] * len(self)]
        colors = map(tuple, self._rgba.tolist())
        return list(map(Swatch, colors, self._names, shares, is_also_opaque))

    def sorted(self, by: str = DEFAULT_SORT) -> Palette:
        """Return a copy sorted by "share" (largest first), "lightness" (dark first) or "hue"."""
        if by not in SORTS:
            raise OptionError(f"`by` must be one of {', '.join(SORTS)}; got {by!r}")
        return self.from_swatches(sort_swatches(self.swatches, by))

    def __len__(self) -> int:
        return len(self._rgba)

    @overload
    def __getitem__(self, index: int) -> tuple[int, ...]: ...
    @overload
    def __getitem__(self, index: slice) -> Palette: ...
    def __getitem__(self, index: int | slice) -> tuple[int, ...] | Palette:
        if isinstance(index, slice):
            return self.from_swatches(self.swatches[index])
        return tuple(self.colors[index].tolist())

    def __eq__(self, other: object) -> bool:
        """Equal palettes have the same colors in the same order."""
        return isinstance(other, Palette) and np.array_equal(self._rgba, other._rgba)

    def __hash__(self) -> int:
        return hash(self._rgba.tobytes())

    def __repr__(self) -> str:
        return f"Palette({self.hex})"

    def __str__(self) -> str:
        return "\n".join(swatch.label for swatch in self.swatches)

    def _repr_html_(self) -> str:
        from html import escape

        cells = (
            '<span style="display:inline-block;margin:4px;font:12px monospace;vertical-align:top">'
            f'<span style="display:block;min-width:72px;height:48px;background:{swatch.hex};'
            f'border:1px solid #8886"></span>{escape(swatch.label)}</span>'
            for swatch in self.swatches
        )
        return f"<div>{''.join(cells)}</div>"


PaletteLike: TypeAlias = Palette | StrPath | Iterable[Color] | NDArray[Any] | Image.Image


def as_palette(source: PaletteLike) -> Palette:
    if isinstance(source, Palette):
        return source
    if isinstance(source, str | os.PathLike):
        return Palette.load(source)
    if isinstance(source, Image.Image):
        from quantize.formats.palettes.images import extract_swatches

        return Palette.from_swatches(extract_swatches(source))
    if hasattr(source, "__array__"):
        return Palette(np.asarray(source))
    if not isinstance(source, Iterable):
        raise InputError(f"expected a palette, a path or colors; got {type(source).__name__}")
    return Palette(source)


def _round_levels(centers: NDArray[Any]) -> NDArray[Any]:
    """Return float rows on the scale of 0 to 255 as integers. One column is gray."""
    levels = np.rint(centers)
    if not ((levels >= 0) & (levels <= 255)).all() or 0 < centers.max(initial=0) <= 1:
        limits = f"{centers.min():g} to {centers.max():g}"
        raise InputError(f"float colors must be on the scale of 0 to 255; got {limits}")
    rows: NDArray[Any] = levels.astype(np.uint8)
    return rows.repeat(3, axis=1) if rows.shape[1:] == (1,) else rows


def _parse_color_list(text: str) -> list[Color]:
    """Return the colors in `text`, separated by whitespace, commas or semicolons."""
    tokens = re.findall(r"\w+\([^()]*\)|[^\s,;]+", text)
    if len(tokens) > 2 and all(re.fullmatch("[0-9]{1,3}", token) for token in tokens):
        raise InputError(f"{text!r:.60} could be one color or several; use #rrggbb or rgb(r,g,b)")
    try:
        return [parse_color(token) for token in tokens]
    except InputError as error:
        if len(tokens) > 1:
            raise
        names = ", ".join(BUILT_IN_PALETTES)
        message = f"{text!r:.60} is not a file, a color or a built-in palette ({names})"
        raise InputError(message) from error
