"""The user's validated options. Every default is written here, once."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantize.color.pixels import MAX_COLORS, PIXEL, Pixels
from quantize.kmeans import DEFAULT_INIT
from quantize.model.palette import Swatch
from quantize.randomness import DEFAULT_SEED

DEFAULT_COLORS = 16
FIT_MODES = ("contain", "cover", "pad")
RESAMPLE_METHODS = ("lanczos", "nearest")
MAX_PIXELS = 300_000_000


class Options(NamedTuple):
    """With None, the value depends on the image and the other options."""

    colors: int | None = None
    sample: int | str | None = None
    init: str = DEFAULT_INIT
    restarts: int | None = None
    seed: int = DEFAULT_SEED
    space: str = "perceptual"
    effort: str = "normal"
    keep: Pixels = np.zeros(0, PIXEL)
    bits: str | None = None
    weights: NDArray[Any] | None = None
    subpalettes: int | None = None
    tile: tuple[int, int] = (8, 8)
    min_region: int = 1
    background: int | None = None
    alpha_threshold: int | None = None
    resize: tuple[int, int] | Literal["auto"] | None = None
    trim: tuple[float, float] | None = None
    fit: str = "contain"
    resample: str = RESAMPLE_METHODS[0]
    rotate: int = 0
    scale: int = 1
    frame: int | None = None
    fps: float | None = None
    loop: int | None = None
    max_pixels: int = MAX_PIXELS
    palette: list[Swatch] | None = None
    recolor: list[Swatch] | None = None
    transparent_index: int | None = None
    dither: bool | None = None
    dither_method: str | None = None
    dither_strength: float | None = None
    dither_mix: str | None = None
    quality: float | None = None
    max_size: int | None = None
    format: str | None = None

    @property
    def has_target(self) -> bool:
        return self.quality is not None or self.max_size is not None

    @property
    def max_color_count(self) -> int:
        return self.colors or (MAX_COLORS if self.has_target else self.baseline_color_count)

    @property
    def baseline_color_count(self) -> int:
        """The maximum palette size if there were no target."""
        return self.colors or (MAX_COLORS if self.palette else max(DEFAULT_COLORS, len(self.keep)))
