"""The statistics of one result."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Stats:
    width: int
    height: int
    frames: int
    format: str
    input_colors: int
    colors: int
    input_bytes: int | None
    """None for an array or a Pillow image."""
    output_bytes: int
    psnr: float | None
    """In dB over RGB. None if the palette changed no pixel."""
    seconds: float
    score: float | None = None
    """SSIMULACRA2, if a quality or size was asked for."""
    dither: str | None = None
    bit_price: float = 0
    """Lambda: the squared error that was accepted to save one bit."""
    fps: float | None = None
    """An animation's mean frame rate."""
    from_video: bool = False
    lossless: bool = False
    """Whether the file has exactly the input's pixels: nothing was resized, converted or erased."""

    @property
    def fidelity(self) -> str:
        """The PSNR, or why there is none, as text."""
        if self.psnr is not None:
            return f"PSNR {self.psnr:.1f} dB"
        return "lossless" if self.lossless else "no palette error"

    @property
    def saved_percent(self) -> float | None:
        """Negative if the file grew."""
        return (
            compute_saved_percent(self.input_bytes, self.output_bytes) if self.input_bytes else None
        )

    @property
    def raw_ratio(self) -> float:
        """How many times smaller the file is than 8-bit RGB."""
        return 3 * self.width * self.height * self.frames / self.output_bytes

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.get_empty_dict()}

    @classmethod
    def get_empty_dict(cls) -> dict[str, Any]:
        """Return the keys of `as_dict`, each with None."""
        return dict.fromkeys((*(field.name for field in fields(cls)), "saved_percent", "raw_ratio"))


def compute_saved_percent(before: int, after: int) -> float:
    return 100 * (1 - after / before)


def format_score(score: float) -> str:
    """Round to one decimal, but never up to 100, which means identical."""
    return f"{score if score == 100 else min(score, 99.9):.1f}"


def format_size_change(before: int, after: int) -> str:
    saved = compute_saved_percent(before, after)
    return f"{saved:.1f}% saved" if saved >= 0 else f"grew by {-saved:.1f}%"
