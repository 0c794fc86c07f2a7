"""The preview sheet: one result's statistics, before and after, scatter plots and palette."""

from __future__ import annotations

import numpy as np
from PIL import Image

from quantize.arrays import Uint8Array, iter_spans
from quantize.color.pixels import Pixels
from quantize.engine.metrics.measures import compute_differences
from quantize.engine.remap import Remapped
from quantize.formats.writing.pillow import build_paletted_image
from quantize.model.palette import Swatch, sort_swatches
from quantize.model.raster import Raster
from quantize.model.stats import Stats, format_score, format_size_change
from quantize.text import format_byte_size, format_count
from quantize.views.scatter import draw_scatter_plots
from quantize.views.sheet import (
    CAPTION_HEIGHT,
    GAP,
    MARGIN,
    MUTED_TEXT_COLOR,
    PANEL_COLOR,
    SHEET_WIDTH,
    Box,
    Sheet,
    compute_columns,
    compute_panel_size,
    to_pil_image,
)

# In pixels.
_MIN_CROP_SIDE = 8
_MAX_CROP_SIDE = 66
_MAX_SHEET_HEIGHT = 2600
_CARD_HEIGHT = 72
_BAR_HEIGHT = 28
_SWATCH_GAP = 8

# Palettes with more entries are drawn with small swatches.
_MAX_LARGE_SWATCH_COUNT = 64


def draw_preview_sheet(
    title: str, original: Raster, remapped: Remapped, stats: Stats
) -> Image.Image:
    """Return the preview sheet. For an animation, it shows the first frame."""
    pixels = next(original.iter_frames()).pixels
    indices = remapped.frames[0]
    table = remapped.table
    before = to_pil_image(pixels)
    after = build_paletted_image(indices, table.output_rgba)

    subtitle_parts = [f"{stats.width} x {stats.height}", stats.format.upper()]
    if stats.frames > 1:
        subtitle_parts.append(f"first of {stats.frames} frames")
    subtitle_parts.append(f"{stats.dither} dithering" if stats.dither else "no dithering")
    sheet = Sheet(title, ", ".join(subtitle_parts), _MAX_SHEET_HEIGHT)
    _draw_stat_cards(sheet, stats)

    crop_box = find_max_error_region(pixels, table.colors, indices)
    column_lefts, column_width = compute_columns(2)
    panel_size = compute_panel_size(before, column_width)
    panels = {"Before": before, "After": after}
    for left, (caption, image) in zip(column_lefts, panels.items(), strict=True):
        image_box = sheet.draw_panel(left, caption, image, panel_size)
        _draw_crop_outline(sheet, image_box, crop_box, image.width)
    sheet.y += CAPTION_HEIGHT + panel_size[1] + GAP

    column_lefts, column_width = compute_columns(4)
    hue_plot, lightness_plot = draw_scatter_plots(pixels, table.colors, column_width)
    panels = {
        "Greatest error: before": before.crop(crop_box),
        "Greatest error: after": after.crop(crop_box),
        "Pixels and centers: hue": hue_plot,
        "Pixels and centers: lightness": lightness_plot,
    }
    for left, (caption, image) in zip(column_lefts, panels.items(), strict=True):
        sheet.draw_panel(left, caption, image, (column_width, column_width))
    sheet.y += CAPTION_HEIGHT + column_width + GAP

    _draw_palette(sheet, sort_swatches(table.to_swatches(remapped.counts)))
    return sheet.crop_to_content()


def find_max_error_region(
    pixels: Pixels, colors: Pixels, indices: Uint8Array, side: int | None = None
) -> Box:
    """Return the square where colors[indices] has the largest squared error against `pixels`.

    `pixels` and `indices` are (h, w). The search steps by a third of the square's `side`.
    """
    height, width = pixels.shape
    side = side or min(_MAX_CROP_SIDE, max(_MIN_CROP_SIDE, max(height, width) // 3))
    cell_side = -(-side // 3)
    cell_errors = []
    for rows in iter_spans(height, cell_side):
        differences = compute_differences(pixels[rows], colors[indices[rows]])
        column_errors = np.square(differences).sum(axis=(0, 1))
        cell_errors.append(np.add.reduceat(column_errors, np.arange(0, width, cell_side)))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(cell_errors, 1), (3, 3))
    # The center cell has double weight, so that a small artifact is centered.
    window_errors = windows.sum(axis=(2, 3)) + cell_errors
    row, column = divmod(int(window_errors.argmax()), len(cell_errors[0]))
    left = max(0, min((column - 1) * cell_side, width - side))
    top = max(0, min((row - 1) * cell_side, height - side))
    return left, top, min(left + side, width), min(top + side, height)


def _format_stat_cards(stats: Stats) -> list[tuple[str, str]]:
    """Return the (value, label) of each card."""
    size_label = "file size"
    if stats.input_bytes:
        size_change = format_size_change(stats.input_bytes, stats.output_bytes)
        size_label = f"from {format_byte_size(stats.input_bytes)}, {size_change}"
    cards = [
        (format_count(stats.colors, "color"), f"from {stats.input_colors:,}"),
        (format_byte_size(stats.output_bytes), size_label),
        (f"{stats.raw_ratio:.1f} : 1", "against raw RGB"),
    ]
    if stats.psnr is None:
        cards.append((stats.fidelity, "every color is in the palette"))
    else:
        cards.append((f"{stats.psnr:.1f} dB", "PSNR"))
    if stats.score is not None:
        cards.append((format_score(stats.score), "SSIMULACRA2"))
    return cards


def _draw_stat_cards(sheet: Sheet, stats: Stats) -> None:
    cards = _format_stat_cards(stats)
    column_lefts, width = compute_columns(len(cards))
    for left, (value, label) in zip(column_lefts, cards, strict=True):
        card_box = (left, sheet.y, left + width - 1, sheet.y + _CARD_HEIGHT)
        sheet.draw.rounded_rectangle(card_box, radius=8, fill=PANEL_COLOR)
        sheet.draw_text(left + 14, sheet.y + 10, value, 25, max_width=width - 24)
        sheet.draw_text(left + 14, sheet.y + 44, label, 14, MUTED_TEXT_COLOR, max_width=width - 20)
    sheet.y += _CARD_HEIGHT + GAP


def _draw_crop_outline(sheet: Sheet, image_box: Box, crop_box: Box, image_width: int) -> None:
    """Outline `crop_box`, given in image coordinates, on the image drawn at `image_box`."""
    image_left, image_top, image_right, _ = image_box
    scale = (image_right - image_left) / image_width
    left, right = (image_left + scale * x for x in crop_box[0::2])
    top, bottom = (image_top + scale * y for y in crop_box[1::2])
    sheet.draw.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline="black")
    sheet.draw.rectangle((left - 1, top - 1, right, bottom), outline="white")


def _draw_palette(sheet: Sheet, palette: list[Swatch]) -> None:
    sheet.draw_text(MARGIN, sheet.y, "Palette, by share of pixels", 15, MUTED_TEXT_COLOR)
    sheet.y += CAPTION_HEIGHT
    sheet.draw_palette_bar((MARGIN, sheet.y, SHEET_WIDTH - MARGIN, sheet.y + _BAR_HEIGHT), palette)
    sheet.y += _BAR_HEIGHT + 14

    use_large_swatches = len(palette) <= _MAX_LARGE_SWATCH_COUNT
    swatch_side = 38 if use_large_swatches else 24
    font_size = 14 if use_large_swatches else 11
    line_height = 18 if use_large_swatches else 12
    column_count = 8 if use_large_swatches else 12
    column_lefts, column_width = compute_columns(column_count, _SWATCH_GAP)
    text_width = column_width - swatch_side
    for start in range(0, len(palette), column_count):
        for left, swatch in zip(column_lefts, palette[start:], strict=False):
            box = (left, sheet.y, left + swatch_side, sheet.y + swatch_side)
            sheet.draw_swatch(box, swatch.rgba)
            sheet.draw_border(box)
            text_left = left + swatch_side + font_size // 2
            sheet.draw_text(text_left, sheet.y, swatch.hex, font_size, max_width=text_width)
            label = f"{swatch.share:.1%} {swatch.name}"
            label_top = sheet.y + line_height
            sheet.draw_text(text_left, label_top, label, font_size, MUTED_TEXT_COLOR, text_width)
        sheet.y += swatch_side + _SWATCH_GAP
    sheet.y += GAP - _SWATCH_GAP
