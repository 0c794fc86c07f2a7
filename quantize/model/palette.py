"""Palettes as users list them (swatches) and as the engine applies them (color tables)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from quantize.arrays import Floats, Labels, Uint8Array
from quantize.color.parsing import Rgba
from quantize.color.pixels import Pixels, get_channels, pack_pixels
from quantize.color.spaces import SPACES, compute_luminance
from quantize.text import escape_unprintable

# The six-ink e-paper panel skips code 4. On the other built-in panels, the code is the index.
PANEL_CODES = {"#000000 #ffffff #ffff00 #ff0000 #0000ff #00ff00": (0, 1, 2, 3, 5, 6)}
DEFAULT_SORT = "share"
INDEX_SORT = "index"
"""Not a key of SORTS: extraction then exports the input's own table."""
# Sorting by hue treats a color with a lower perceptual chroma as gray.
_NEUTRAL_CHROMA = 6


class Swatch(NamedTuple):
    rgba: Rgba
    name: str = ""
    share: float | None = None
    is_also_opaque: bool = False
    """Whether the entry's transparency may be a writer's default, so opaque pixels may use it."""

    @property
    def hex(self) -> str:
        """The color as "#rrggbb", or "#rrggbbaa" unless opaque."""
        return "#" + bytes(self.rgba[: 3 if self.rgba[3] == 255 else 4]).hex()

    @property
    def text_contrast(self) -> tuple[str, float]:
        """Black or white, whichever has more contrast with this color, and that WCAG ratio."""
        light = compute_luminance(*self.rgba[:3]) + 0.05
        ratio, color = max((light / 0.05, "#000000"), (1.05 / light, "#ffffff"))
        return color, math.floor(100 * ratio + 1e-3) / 100  # WCAG does not round up to a threshold.

    @property
    def label(self) -> str:
        """The hex, share and name, as one line that is safe to print."""
        share = "" if self.share is None else f"{self.share:6.1%}"
        return "  ".join(filter(None, [self.hex, share, escape_unprintable(self.name)]))


class Tiling(NamedTuple):
    """A table of equally long sub-palettes, of which each tile uses one."""

    subpalette_count: int
    width: int
    height: int


class ColorTable(NamedTuple):
    colors: Pixels
    """(n,) the colors that pixels are matched to."""
    output_rgba: Uint8Array
    """(n, 4) the entries that are written."""
    names: list[str]
    fixed_count: int
    """The number of leading entries that keep their index, even if no pixel uses them."""
    is_fitted: bool
    """Whether the table was fitted to the image, so that every pixel has a near entry."""
    is_first_also_opaque: bool = False
    codes: tuple[int, ...] = ()
    """For a user's palette, each entry's code in raw formats: an index into `device_rgba`."""
    device_rgba: Uint8Array | None = None
    """(codes, 4) the user's whole palette, even if only some entries were picked."""
    tiling: Tiling | None = None

    @classmethod
    def from_fit(cls, colors: Pixels, locked_rgba: Uint8Array) -> "ColorTable":
        """The leading `colors` are locked, and are written as the (n, 4) `locked_rgba`."""
        output_rgba = np.concatenate([locked_rgba, get_channels(colors)[len(locked_rgba) :]])
        return cls(colors, output_rgba, [""] * len(colors), len(locked_rgba), is_fitted=True)

    @property
    def is_sealed(self) -> bool:
        """Whether no entry may be moved, removed or added."""
        return self.fixed_count == len(self.colors)

    def seal_entries(self) -> "ColorTable":
        return self._replace(fixed_count=len(self.colors))

    def select_entries(self, indices: Labels) -> "ColorTable":
        return self._replace(
            colors=self.colors[indices],
            output_rgba=self.output_rgba[indices],
            names=[self.names[index] for index in indices.tolist()],
            codes=tuple(self.codes[index] for index in indices.tolist()) if self.codes else (),
        )

    def to_swatches(self, counts: Labels) -> list[Swatch]:
        """Return the written entries, with shares from the pixel count of each."""
        shares = (counts / counts.sum()).tolist()
        return list(map(Swatch, map(tuple, self.output_rgba.tolist()), self.names, shares))


def stack_rgba(swatches: Sequence[Swatch]) -> Uint8Array:
    return np.array([swatch.rgba for swatch in swatches], np.uint8).reshape(-1, 4)


def sort_swatches(swatches: Sequence[Swatch], by: str = DEFAULT_SORT) -> list[Swatch]:
    points = SPACES["perceptual"].to_points(pack_pixels(stack_rgba(swatches)))
    keys = SORTS[by](points, np.array([swatch.share or 0 for swatch in swatches]))
    return [swatches[index] for index in keys.argsort(kind="stable")]


def _compute_hue_keys(points: Floats, shares: Floats) -> Floats:
    """Order the grays from dark to light, and then the other colors by hue from red."""
    lightness, green_red, blue_yellow = points
    hue: Floats = np.arctan2(blue_yellow, green_red) % (2 * np.pi)
    return np.where(np.hypot(green_red, blue_yellow) < _NEUTRAL_CHROMA, lightness - 1000, hue)


SORTS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "share": lambda points, shares: -shares,
    "lightness": lambda points, shares: points[0],
    "hue": _compute_hue_keys,
}
