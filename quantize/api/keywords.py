"""The options as typed keywords, for editors and type checkers. Defaults are in Options."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypedDict

from quantize.api.palette import PaletteLike
from quantize.api.planes import Plane
from quantize.color.parsing import Color


class FitKeywords(TypedDict, total=False):
    """Options for reading an image and fitting its palette."""

    sample: int | Literal["all"] | None
    init: Literal["kmeans++", "random", "partition"]
    restarts: int | None
    seed: int
    space: Literal["perceptual", "rgb"]
    effort: Literal["fast", "normal", "max"]
    keep: Color | Iterable[Color] | None
    bits: str | int | None
    background: Color | None
    alpha_threshold: int | None
    resize: str | tuple[int, int] | None
    trim: str | tuple[float | None, float | None] | None
    fit: Literal["contain", "cover", "pad"]
    resample: Literal["lanczos", "nearest"]
    rotate: Literal[0, 90, 180, 270]
    frame: int | None
    fps: float | None
    max_pixels: int


class Keywords(FitKeywords, total=False):
    """FitKeywords, plus the options for applying the palette and encoding the result."""

    palette: PaletteLike | None
    recolor: PaletteLike | None
    transparent_index: int | None
    weights: Plane | None
    subpalettes: int | None
    tile: str | int | tuple[int, int]
    min_region: int
    scale: int
    dither: bool | None
    dither_method: (
        Literal["floyd-steinberg", "atkinson", "sierra-lite", "bayer", "blue-noise"] | None
    )
    dither_strength: float | None
    dither_mix: Literal["encoded", "linear"] | None
    quality: float | None
    max_size: int | str | None
    loop: int | None
    format: str | None
