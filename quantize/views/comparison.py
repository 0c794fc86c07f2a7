"""The comparison sheet: one image at several palette sizes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from PIL import Image

from quantize.model.palette import Swatch, sort_swatches
from quantize.model.raster import Raster
from quantize.model.stats import Stats, format_score
from quantize.text import format_byte_size, format_count
from quantize.views.sheet import (
    CAPTION_HEIGHT,
    GAP,
    MUTED_TEXT_COLOR,
    Sheet,
    compute_columns,
    compute_panel_size,
    to_pil_image,
)

# In pixels. The footer below each panel contains the palette bar and one line of text.
_FOOTER_HEIGHT = 56
_BAR_HEIGHT = 18
_FONT_SIZE = 19


class ComparisonEntry(NamedTuple):
    """The result at one palette size."""

    image: Image.Image
    palette: list[Swatch]
    stats: Stats
    score: float


def draw_comparison_sheet(
    name: str | None, original: Raster, entries: Iterable[ComparisonEntry], entry_count: int
) -> Image.Image:
    """Draw `original` and then `entries`, which are consumed one at a time to limit memory."""
    original_image = to_pil_image(next(original.iter_frames()).pixels)
    column_count = 2 if entry_count in (1, 3) else 3
    column_lefts, column_width = compute_columns(column_count)
    panel_size = compute_panel_size(original_image, column_width)
    row_height = CAPTION_HEIGHT + panel_size[1] + _FOOTER_HEIGHT + GAP
    # Relative to the top of a row.
    bar_offset = CAPTION_HEIGHT + panel_size[1] + 6
    text_offset = bar_offset + _BAR_HEIGHT + 8

    title = os.path.basename(name or "Comparison")
    subtitle = (
        f"{original.width} x {original.height}. Scores are SSIMULACRA2: "
        "50 is fair, 70 is good, 90 looks identical."
    )
    sheet = Sheet(title, subtitle, max_height=200 + row_height * (entry_count // 2 + 1))
    sheet.draw_panel(column_lefts[0], "Original", original_image, panel_size)
    if original.source.file_size:
        size_text = format_byte_size(original.source.file_size)
        sheet.draw_text(column_lefts[0], sheet.y + text_offset, size_text, _FONT_SIZE)

    for panel_index, entry in enumerate(entries, 1):
        column_index = panel_index % column_count
        if column_index == 0:
            sheet.y += row_height
        left = column_lefts[column_index]
        sheet.draw_panel(left, format_count(entry.stats.colors, "color"), entry.image, panel_size)
        bar_top = sheet.y + bar_offset
        bar_box = (left, bar_top, left + column_width, bar_top + _BAR_HEIGHT)
        sheet.draw_palette_bar(bar_box, sort_swatches(entry.palette, "lightness"))
        text_top = sheet.y + text_offset
        sheet.draw_text(left, text_top, format_byte_size(entry.stats.output_bytes), _FONT_SIZE)
        score_text = f"score {format_score(entry.score)}"
        sheet.draw_text(left + 110, text_top, score_text, _FONT_SIZE, MUTED_TEXT_COLOR)
    sheet.y += row_height
    return sheet.crop_to_content()
