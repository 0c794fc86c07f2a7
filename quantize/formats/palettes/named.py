"""The built-in palettes. E-paper palettes list nominal colors, in the panel's index order."""

from __future__ import annotations

from itertools import product


def _build_gray_ramp(level_count: int) -> str:
    levels = (round(255 * index / (level_count - 1)) for index in range(level_count))
    return " ".join(f"{level:02x}" * 3 for level in levels)


BUILT_IN_PALETTES = {
    "bw": _build_gray_ramp(2),
    **{f"gray{count}": _build_gray_ramp(count) for count in (4, 8, 16, 256)},
    "websafe": " ".join(map("".join, product("0369cf", repeat=3))),
    "gameboy": "0f380f 306230 8bac0f 9bbc0f",
    "pico8": "000000 1d2b53 7e2553 008751 ab5236 5f574f c2c3c7 fff1e8 "
    "ff004d ffa300 ffec27 00e436 29adff 83769c ff77a8 ffccaa",
    "epaper6": "000 fff ff0 f00 00f 0f0",
    "epaper7": "000 fff 0f0 00f f00 ff0 ff8000",
}


def get_built_in_palette(name: str) -> list[str] | None:
    """Return the hex colors, or None for an unknown `name`. Ignores case, hyphens and spaces."""
    key = "".join(filter(str.isalnum, name.lower())).replace("grey", "gray")
    return BUILT_IN_PALETTES[key].split() if key in BUILT_IN_PALETTES else None
