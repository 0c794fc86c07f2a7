"""load_image -> analyze_image -> choose_params | search_target -> encode_image -> write.

Every feature is a use of this sequence.
"""

from __future__ import annotations

from typing import NamedTuple

from quantize.context import EncodeJob, build_context
from quantize.encoder import Encoder
from quantize.engine.prepare import apply_alpha_options, enlarge_raster
from quantize.engine.remap import Remapped
from quantize.errors import Message
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.writing.formats import BIN, OutputFormat
from quantize.model.raster import Raster, check_pixel_count
from quantize.passthrough import (
    can_preserve_color_tags,
    can_reuse_file,
    keep_stored_indices,
    strip_input_file,
)
from quantize.policy.params import choose_params

RENUMBERED_NOTE = "its palette indices were renumbered"
_NO_PALETTE_NOTE = Message("a .bin file holds no palette; `format` h writes it with the pixels")


class PipelineResult(NamedTuple):
    """A quantized image, with what is needed to write and measure it."""

    original: Raster
    remapped: Remapped
    format: OutputFormat
    compression_level: int
    file: bytes | None = None
    """The output in `format`, if it has been written already."""
    score: float | None = None
    """Set if there was a target."""
    keeps_indices: bool = False
    """Whether the indices are those of an indexed input."""
    unscaled: Raster | None = None
    """With `scale`, `original` is an enlarged copy of this."""

    @property
    def notes(self) -> tuple[str, ...]:
        is_renumbered = self.original.source.table is not None and not self.keeps_indices
        conditions = {
            RENUMBERED_NOTE: is_renumbered and self.format.stores_indices,
            _NO_PALETTE_NOTE: self.format == BIN and self.remapped.table.is_fitted,
        }
        return tuple(note for note, applies in conditions.items() if applies)


def run_pipeline(original: Raster, job: EncodeJob) -> PipelineResult:
    """Quantize a loaded image."""
    limits, scale = job.settings.input, job.settings.scale
    if scale == 1:
        return _encode_raster(original, job)
    if not limits.is_size_searched(original):
        size = scale * original.width, scale * original.height
        check_pixel_count(*size, original.frame_count, limits.max_pixels)
    result = _encode_raster(original.with_source(is_altered=True), job)
    return result._replace(
        original=enlarge_raster(result.original, scale),
        remapped=result.remapped.enlarge_frames(scale),
        unscaled=result.original,
    )


def _encode_raster(original: Raster, job: EncodeJob) -> PipelineResult:
    if not can_preserve_color_tags(original, job):
        original = convert_to_srgb(original)
    if job.format.is_raw:
        original = apply_alpha_options(original, job.settings.flatten_for_display().input)
        original = original._replace(tags=original.tags._replace(bits=job.settings.palette.bits))
    target, level = job.settings.target, job.settings.compression_level
    stored = None
    if not target or can_reuse_file(original, job):
        stored = keep_stored_indices(original, job)
    if target:
        from quantize.rate_control.search import search_target

        best, score = search_target(original, job, target)
        searched = best.context.original  # The search may have resized it.
        result = PipelineResult(searched, best.remapped, job.format, level, best.file, score)
    elif stored:
        result = PipelineResult(original, stored, job.format, level, keeps_indices=True)
    else:
        context = build_context(original, job)
        candidate = Encoder(context).encode_image(choose_params(context))
        result = PipelineResult(context.original, candidate.remapped, job.format, level)
    if stored and can_reuse_file(result.original, job):
        return _choose_smaller_file(result, stored)
    return result


def serialize_image(result: PipelineResult) -> bytes:
    image = result.remapped.to_indexed(result.original.tags)
    return result.file or result.format.write(image, result.compression_level)


def _choose_smaller_file(result: PipelineResult, stored: Remapped) -> PipelineResult:
    """The input PNG may have been compressed better than we have time for."""
    file, input_file = serialize_image(result), strip_input_file(result.original, stored)
    if input_file is None or len(file) <= len(input_file):
        return result._replace(file=file)
    score = None if result.score is None else 100.0
    return result._replace(remapped=stored, file=input_file, score=score, keeps_indices=True)
