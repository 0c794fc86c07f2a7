"""What each `effort` preset spends on the palette, on dithering and on compression."""

from typing import NamedTuple

MAX_COMPRESSION_LEVEL = 3


class Effort(NamedTuple):
    bins_per_color: int
    """The weighted points that k-means gets for each entry."""
    iteration_count: int
    """Lloyd iterations before the relocations."""
    relocation_count: int
    polish_iteration_count: int
    """Lloyd iterations on the unbinned colors."""
    compression_level: int
    """From 0 to MAX_COMPRESSION_LEVEL. Each writer maps it to its own settings."""
    iteration_scale: float
    """Scales the trials of a search. Under 1, it also widens the search's tolerance."""
    restart_count: int = 1
    uses_rate_aware_dither: bool = True
    """Whether plain dithering also counts the bits that an index costs."""
    uses_refined_dither: bool = False


EFFORTS = {
    "fast": Effort(
        bins_per_color=8,
        iteration_count=4,
        relocation_count=1,
        polish_iteration_count=0,
        compression_level=0,
        iteration_scale=0.35,
        uses_rate_aware_dither=False,
    ),
    "normal": Effort(
        bins_per_color=12,
        iteration_count=4,
        relocation_count=3,
        polish_iteration_count=3,
        compression_level=1,
        iteration_scale=1,
    ),
    "max": Effort(
        bins_per_color=64,
        iteration_count=12,
        relocation_count=30,
        polish_iteration_count=30,
        compression_level=MAX_COMPRESSION_LEVEL,
        iteration_scale=2,
        restart_count=3,
        uses_refined_dither=True,
    ),
}
