"""Drawing primitives for all sheets: text, colors, image panels and palette bars.

Coordinates and sizes are in pixels.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from quantize.color.pixels import Pixels, get_channels, has_alpha
from quantize.engine.prepare import compute_fitted_size
from quantize.model.palette import Swatch
from quantize.text import escape_unprintable

SHEET_WIDTH = 1200
MARGIN = 36
GAP = 20
CAPTION_HEIGHT = 26
_CONTENT_WIDTH = SHEET_WIDTH - 2 * MARGIN
_MIN_PANEL_HEIGHT = 120
_CHECKERBOARD_CELL_SIDE = 8

PANEL_COLOR = "#f3f4f6"
MUTED_TEXT_COLOR = "#5b6470"
_BACKGROUND_COLOR = "#ffffff"
_BORDER_COLOR = "#d5d9df"
_TEXT_COLOR = "#16191d"

# Pillow spaces small glyphs unevenly, so text is drawn larger by this factor and downsampled.
_TEXT_SUPERSAMPLING = 4
_MAX_TEXT_CHARACTERS = 200

Box = tuple[int, int, int, int]
"""Left, top, right and bottom. Right and bottom are exclusive."""


class Sheet:
    """A canvas that is filled from top to bottom. `y` is the top of the next section."""

    def __init__(self, title: str, subtitle: str, max_height: int) -> None:
        self.image = Image.new("RGB", (SHEET_WIDTH, max_height), _BACKGROUND_COLOR)
        self.draw = ImageDraw.Draw(self.image)
        self.draw_text(MARGIN, MARGIN - 6, title, 28)
        self.draw_text(MARGIN, MARGIN + 32, subtitle, 16, MUTED_TEXT_COLOR)
        self.y = MARGIN + 74

    def draw_text(
        self,
        x: int,
        y: int,
        text: str,
        font_size: int,
        color: str = _TEXT_COLOR,
        max_width: int = _CONTENT_WIDTH,
    ) -> None:
        """Draw one line of `text`, truncated with an ellipsis to fit `max_width`."""
        font = _load_font(font_size * _TEXT_SUPERSAMPLING)
        text = escape_unprintable(text)[:_MAX_TEXT_CHARACTERS]
        while len(text) > 4 and font.getlength(text) > max_width * _TEXT_SUPERSAMPLING:
            text = text[:-4] + "..."
        mask_width = int(font.getlength(text)) + _TEXT_SUPERSAMPLING
        mask = Image.new("L", (mask_width, 2 * font_size * _TEXT_SUPERSAMPLING))
        ImageDraw.Draw(mask).text((0, 0), text, 255, font)
        self.image.paste(color, (x, y), mask.reduce(_TEXT_SUPERSAMPLING))

    def draw_panel(self, x: int, caption: str, image: Image.Image, size: tuple[int, int]) -> Box:
        """Draw `caption` at (x, self.y) and `image` in a panel below. Return the image's box."""
        width, height = size
        self.draw_text(x, self.y, caption, 15, MUTED_TEXT_COLOR, max_width=width)
        panel_top = self.y + CAPTION_HEIGHT
        self.draw.rectangle((x, panel_top, x + width - 1, panel_top + height - 1), PANEL_COLOR)
        fitted_image = composite_on_checkerboard(fit_image(image, size))
        left = x + (width - fitted_image.width) // 2
        top = panel_top + (height - fitted_image.height) // 2
        self.image.paste(fitted_image, (left, top))
        return left, top, left + fitted_image.width, top + fitted_image.height

    def draw_swatch(self, box: Box, rgba: tuple[int, ...]) -> None:
        left, top, right, bottom = box
        patch = Image.new("RGBA", (right - left, bottom - top), rgba)
        self.image.paste(composite_on_checkerboard(patch), (left, top))

    def draw_palette_bar(self, box: Box, palette: list[Swatch]) -> None:
        """Fill `box` with one segment per swatch, with a width proportional to its share."""
        left, top, right, bottom = box
        cumulative_shares = np.cumsum([0, *(swatch.share or 0 for swatch in palette)])
        edges = left + np.rint(cumulative_shares * (right - left)).astype(int)
        for swatch, start, end in zip(palette, edges, edges[1:], strict=False):
            if end > start:
                self.draw_swatch((int(start), top, int(end), bottom), swatch.rgba)
        self.draw_border(box)

    def draw_border(self, box: Box) -> None:
        left, top, right, bottom = box
        self.draw.rectangle((left, top, right - 1, bottom - 1), outline=_BORDER_COLOR)

    def crop_to_content(self) -> Image.Image:
        return self.image.crop((0, 0, SHEET_WIDTH, self.y + MARGIN - GAP))


def compute_columns(column_count: int, gap: int = GAP) -> tuple[list[int], int]:
    """Return the left edges and the width of `column_count` equal columns."""
    width = (_CONTENT_WIDTH - gap * (column_count - 1)) // column_count
    return [MARGIN + index * (width + gap) for index in range(column_count)], width


def compute_panel_size(image: Image.Image, width: int) -> tuple[int, int]:
    """Return (width, height) at the aspect ratio of `image`, but no taller than a square."""
    height = round(width * image.height / image.width)
    return width, min(max(height, _MIN_PANEL_HEIGHT), width)


def to_pil_image(pixels: Pixels) -> Image.Image:
    image = Image.fromarray(get_channels(np.ascontiguousarray(pixels)))
    return image if has_alpha(pixels) else image.convert("RGB")


def fit_image(image: Image.Image, max_size: tuple[int, int], upscale: bool = True) -> Image.Image:
    """Fit `image` to `max_size`: Lanczos downscaling, or integer nearest-neighbor upscaling."""
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    factor = min(max_size[0] // image.width, max_size[1] // image.height)
    if factor and upscale:
        return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
    fitted_size = compute_fitted_size(*image.size, max_size)
    return image.resize(fitted_size, Image.Resampling.LANCZOS, reducing_gap=2)


def composite_on_checkerboard(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    rows, columns = np.indices((image.height, image.width)) // _CHECKERBOARD_CELL_SIDE
    checkerboard = Image.fromarray(np.where((rows + columns) % 2, 204, 255).astype(np.uint8))
    return Image.alpha_composite(checkerboard.convert("RGBA"), image).convert("RGB")


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
