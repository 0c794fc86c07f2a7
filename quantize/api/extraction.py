"""Palette extraction: its options and its steps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantize.api import values
from quantize.api.keywords import FitKeywords
from quantize.api.palette import Palette
from quantize.api.validation import validate_options
from quantize.color.pixels import MAX_COLORS
from quantize.engine.fit.dominant import find_dominant_colors
from quantize.engine.histogram import Histogram
from quantize.errors import InputError, Message, OptionError, build_conflict_error, format_option
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.reading.loading import count_visible_colors
from quantize.formats.reading.sources import Source, get_source_name, read_raster
from quantize.model.palette import DEFAULT_SORT, INDEX_SORT, SORTS, ColorTable, sort_swatches
from quantize.model.settings import resolve_settings

_TABLE_CHANGING_OPTIONS = ("ignore", "vivid", "keep", "bits", "background", "alpha_threshold")


class PaletteExtractor:
    """Validates the `keywords` of `extract_palette`, and runs the extraction steps."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        options = {name: value for name, value in keywords.items() if value is not None}
        self._ignored_colors = values.parse_colors("ignore", options.pop("ignore", ()))
        self._sort = values.validate_choice(
            "sort", options.pop("sort", DEFAULT_SORT), (*SORTS, INDEX_SORT)
        )
        self._vivid = values.validate_boolean("vivid", options.pop("vivid", False))
        self._has_explicit_color_count = "colors" in options
        self._settings = resolve_settings(validate_options(options))
        if unsupported := options.keys() - {"colors", *FitKeywords.__annotations__}:
            raise build_conflict_error("extract", min(unsupported))
        self.exports_table = self._sort == INDEX_SORT
        self._max_table_length = options.get("colors")
        conflicts = [name for name in _TABLE_CHANGING_OPTIONS if keywords.get(name)]
        if self.exports_table and conflicts:
            template = "`sort` index exports the table as it is stored, so {} cannot be used"
            raise OptionError(Message(template, format_option(conflicts[0])))

    def export_table(self, source: Source) -> Palette:
        """Return an indexed image's table in stored order, with unused and duplicate entries."""
        settings = self._settings.input
        raster = convert_to_srgb(read_raster(source, settings.max_pixels, settings.frame))
        if raster.source.table is None or raster.source.index_raster is None:
            prefix = f"{name}: " if (name := get_source_name(source)) else ""
            raise InputError(Message("{}`sort` index needs an indexed image", prefix))
        counts = np.zeros(MAX_COLORS)
        counts += sum(
            np.bincount(pixels.astype(np.uint8).ravel(), minlength=MAX_COLORS)
            for pixels, _ in raster.source.index_raster.iter_frames()
        )
        entry_count = len(raster.source.table)
        shares = (counts / raster.pixel_count)[:entry_count].tolist()
        return Palette(raster.source.table, shares=shares)[: self._max_table_length]

    def count_colors(
        self, source: Source, mask: NDArray[Any] | None = None
    ) -> tuple[Histogram, tuple[str, ...]]:
        """Return the opaque histogram of `source` under the (h, w) `mask`, and any warnings."""
        return count_visible_colors(
            source, self._settings.input, self._settings.palette.sample, mask
        )

    def extract_palette(self, histogram: Histogram) -> Palette:
        """Return the dominant colors of `histogram`: locked colors first, then the rest sorted."""
        settings = self._settings.palette
        colors, counts = find_dominant_colors(
            histogram, self._ignored_colors, settings, self._vivid, self._has_explicit_color_count
        )
        rgba = ColorTable.from_fit(colors, settings.locked_rgba).output_rgba
        palette = Palette(rgba, shares=(counts / (counts.sum() or 1)).tolist())
        swatches = palette.swatches
        locked_count = len(settings.locked_colors)
        sorted_swatches = sort_swatches(swatches[locked_count:], self._sort)
        return Palette.from_swatches(swatches[:locked_count] + sorted_swatches)
