"""What an output can take over from its input unchanged: color tags, indices, or the whole file."""

from __future__ import annotations

import numpy as np

from quantize.context import EncodeJob, build_context, limit_alpha_levels
from quantize.engine.histogram import build_raster_histogram
from quantize.engine.prepare import apply_alpha_options, prepare_raster
from quantize.engine.remap import Remapped
from quantize.engine.stored_indices import (
    fit_stored_table,
    remap_to_stored_indices,
    transform_table,
)
from quantize.formats.reading.color import get_tag_encoding
from quantize.formats.writing.formats import PNG, check_format_support
from quantize.model.raster import Raster


def can_preserve_color_tags(original: Raster, job: EncodeJob) -> bool:
    """gAMA and cHRM may stay unapplied only if no error is fitted or scored in their encoding."""
    settings = job.settings
    if job.shared_table or settings.palette.tiling or not job.format.supports_color_tags:
        return False
    if get_tag_encoding(original.tags).is_srgb:
        return True
    if settings.target and settings.target.quality != 100:
        return False
    return len(build_raster_histogram(original, None).colors) <= settings.palette.max_color_count


def keep_stored_indices(original: Raster, job: EncodeJob) -> Remapped | None:
    """Return an indexed input's indices, if they give its exact pixels and meet the settings."""
    source, settings, format = original.source, job.settings, job.format
    if source.table is None or source.index_raster is None:
        return None
    if settings.palette.tiling or settings.min_region_size > 1:
        return None
    index_raster = prepare_raster(source.index_raster, settings.input)
    if job.shared_table or settings.palette.fixed_table:
        context = build_context(original, job)
        assert context.fixed_table is not None
        return remap_to_stored_indices(context.raster, index_raster, context.fixed_table)

    def apply_alpha(entries: Raster) -> Raster:
        return limit_alpha_levels(apply_alpha_options(entries, settings.input), format, None)

    check_format_support(format, original, settings.palette.required_colors, settings.scale)
    raster = limit_alpha_levels(original, format, None)
    table = transform_table(source.table, apply_alpha)
    return fit_stored_table(raster, index_raster, table, settings.palette, format.alpha_level_count)


def can_reuse_file(original: Raster, job: EncodeJob) -> bool:
    """Return True if the input is an indexed PNG that no step before the palette has changed."""
    source = original.source
    is_changed = source.is_altered or source.is_converted or original.tags.preserved_chunks
    return source.indexed_png is not None and job.format == PNG and not is_changed


def strip_input_file(original: Raster, stored: Remapped) -> bytes | None:
    """Return the reusable input without its metadata, if it has exactly the table of `stored`."""
    from quantize.formats.metadata import strip_metadata

    source = original.source
    assert source.indexed_png is not None and source.table is not None
    is_same_table = np.array_equal(stored.table.output_rgba, source.table)
    return strip_metadata(source.indexed_png) if is_same_table else None
