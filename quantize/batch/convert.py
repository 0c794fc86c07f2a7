"""Convert one file. This runs in a worker, so it reads and computes but never writes."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from quantize.api.result import Quantized, quantize_raster
from quantize.batch.in_place import (
    ALREADY_INDEXED_NOTE,
    NO_LOSSLESS_GAIN_NOTE,
    describe_loss,
    is_already_converted,
)
from quantize.batch.nine_patch import has_same_border, is_nine_patch, lock_marker_colors
from quantize.batch.outcome import Outcome
from quantize.errors import SKIP_IF_LARGER_ADVICE, OutputError, TargetError, get_message
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.reading.loading import ProgressCallback, load_image
from quantize.formats.reading.sources import read_bytes, wrap_input_errors
from quantize.formats.writing.pillow import encode_with_pillow
from quantize.model.palette import ColorTable
from quantize.model.raster import Raster
from quantize.model.settings import Settings
from quantize.text import format_byte_size


class JobSettings(NamedTuple):
    settings: Settings
    shared_table: ColorTable | None = None
    in_place: bool = False
    is_lossless: bool = False
    """True if the input is replaced only by a smaller file with the same pixel values."""
    can_keep_original: bool = False
    """True if the original is kept when the result is no smaller or `quality` is unreachable."""
    needs_preview: bool = False
    report_image_bytes: int = 0
    """The byte budget for this file's images in the report; 0 if there is no report."""
    output_name: str = ""
    frame_paths: Sequence[Path] = ()
    progress: ProgressCallback | None = None
    on_trial: Callable[[], None] | None = None


class JobResult(NamedTuple):
    outcome: Outcome
    """The caller fills in `outcome.input` and `outcome.output`."""
    output_data: bytes | None = None
    preview_data: bytes | None = None
    report_images: dict[str, Any] | None = None


class _NotConvertedError(Exception):
    """Ends a job that keeps or skips its input. `copy_data` is the original without metadata."""

    def __init__(
        self, status: Literal["kept", "skipped"], reason: str, copy_data: bytes | None = None
    ) -> None:
        self.status = status
        self.reason = reason
        self.copy_data = copy_data


def convert_file(source: Path | bytes, job: JobSettings) -> JobResult:
    start_time = time.perf_counter()
    with wrap_input_errors(None):
        input_data = read_bytes(source) if job.in_place else None
    image: Path | bytes | Raster = input_data or source
    if job.frame_paths and (fps := job.settings.input.fps):
        from quantize.formats.reading.frame_files import read_frame_files

        image = read_frame_files(job.frame_paths, fps, job.settings.input.max_pixels)
    raster = load_image(image, job.settings.input, job.progress)
    raster = raster._replace(tags=raster.tags._replace(name=Path(job.output_name).stem))
    input_bytes = raster.source.file_size or 0
    try:
        if input_data is None:
            result = _quantize_or_keep(source, raster, job, start_time)
        elif job.is_lossless:
            result = _compress_losslessly(input_data, raster, job, start_time)
        else:
            result = _quantize_in_place(input_data, raster, job, start_time)
    except _NotConvertedError as error:
        outcome = Outcome(Path(), None, error.status, notes=(*raster.source.notes, error.reason))
        if error.status == "kept":
            output_bytes = len(error.copy_data) if error.copy_data else input_bytes
            outcome = replace(outcome, input_bytes=input_bytes, output_bytes=output_bytes)
        return JobResult(outcome, error.copy_data)
    return _build_job_result(result, job, input_bytes)


def _build_job_result(result: Quantized, job: JobSettings, input_bytes: int) -> JobResult:
    stats = result.stats
    output_data = result.to_bytes()
    outcome = Outcome(
        input=Path(),
        output=None,
        status="ok",
        stats=stats,
        palette=result.palette,
        counts=tuple(result.counts),
        notes=result.notes,
        input_bytes=input_bytes,
        output_bytes=stats.output_bytes,
    )
    report_images = None
    if job.report_image_bytes:
        from quantize.views.thumbnails import build_report_images

        original, remapped = result._pipeline_result.original, result._pipeline_result.remapped
        report_images = build_report_images(
            original, remapped, output_data, stats.format, job.report_image_bytes
        )
    preview_data = encode_with_pillow(result.preview(), "Png") if job.needs_preview else None
    return JobResult(outcome, output_data, preview_data, report_images)


def _compress_losslessly(
    input_data: bytes, raster: Raster, job: JobSettings, start_time: float
) -> Quantized:
    """Return a smaller file with the same pixel values, or raise _NotConvertedError."""
    from quantize.batch import replacement

    if settings := replacement.build_lossless_settings(raster, input_data, job.settings):
        raster = replacement.attach_container(raster, input_data, settings.format)
        # Skip the check for RGB values under alpha 0: has_same_values compares those too.
        raster = raster.with_source(has_hidden_colors=lambda: False)
        with suppress(OutputError):  # The format has no indexed form of this image.
            result = quantize_raster(raster, settings, start_time, job.output_name)
            output_data = result.to_bytes()
            is_smaller = len(output_data) < len(input_data)
            if is_smaller and replacement.has_same_values(input_data, output_data):
                return result
    is_indexed = raster.source.table is not None or (raster.source.is_palette_encoded and settings)
    raise _NotConvertedError("kept", ALREADY_INDEXED_NOTE if is_indexed else NO_LOSSLESS_GAIN_NOTE)


def _quantize_in_place(
    input_data: bytes, raster: Raster, job: JobSettings, start_time: float
) -> Quantized:
    """Return the lossy replacement for `input_data`, or raise _NotConvertedError."""
    from quantize.batch.replacement import attach_container, restore_orientation

    has_tiles = job.settings.palette.tiling is not None
    checked_raster = restore_orientation(raster, input_data) if has_tiles else raster
    if is_already_converted(checked_raster, job.settings, job.shared_table):
        raise _NotConvertedError("kept", ALREADY_INDEXED_NOTE)
    raster = convert_to_srgb(raster)
    if raster.source.is_converted:
        from quantize.formats.reading.gamut import find_color_loss

        with wrap_input_errors(None):
            color_loss = find_color_loss(input_data)
        if color_loss:
            raise _NotConvertedError("skipped", describe_loss(color_loss))
    raster = attach_container(raster, input_data, job.settings.format)
    result = _quantize_or_keep(input_data, raster, job, start_time)
    if is_nine_patch(job.output_name) and not has_same_border(
        raster, result.indices, result.palette.rgba
    ):
        raise _NotConvertedError("skipped", "its nine-patch border would change")
    return result


def _quantize_or_keep(
    source: Path | bytes, raster: Raster, job: JobSettings, start_time: float
) -> Quantized:
    """Return the quantized `raster`, or raise _NotConvertedError to keep the original."""
    settings = job.settings
    if is_nine_patch(job.output_name):
        settings = lock_marker_colors(raster, settings)
    source_name = None
    if isinstance(source, Path):
        source_name = str(source)
    elif job.in_place:
        source_name = job.output_name
    on_trial = job.on_trial or (lambda: None)
    try:
        result = quantize_raster(
            raster, settings, start_time, source_name, job.shared_table, on_trial
        )
    except TargetError as error:
        if not job.can_keep_original:
            raise
        reason = get_message(error).removesuffix(SKIP_IF_LARGER_ADVICE)
        _try_keep_original(source, raster, job, reason)
        raise TargetError(reason) from None
    output_bytes = result.stats.output_bytes
    # With a target, an input is never replaced by a file that is larger and also scores lower.
    can_keep_original = job.can_keep_original or (
        job.in_place and settings.target and not job.shared_table
    )
    if can_keep_original and output_bytes >= (raster.source.file_size or 0):
        reason = f"the quantized file would be {format_byte_size(output_bytes)}"
        _try_keep_original(source, raster, job, reason)
    return result


def _try_keep_original(source: Path | bytes, raster: Raster, job: JobSettings, reason: str) -> None:
    """Raise _NotConvertedError if the original can serve as the output; otherwise return.

    The original must satisfy the other options and, unless in place, have strippable metadata.
    """
    from quantize.formats.metadata import strip_metadata

    palette = job.settings.palette
    is_changed = raster.source.is_altered or job.settings.constrains_layout
    if is_changed or len(palette.required_colors) or palette.bits:
        return
    with wrap_input_errors(None):
        input_data = read_bytes(source)
        kept_data = input_data if job.in_place else strip_metadata(input_data)
    max_size = job.settings.target.max_size if job.settings.target else None
    if kept_data and not (max_size and len(kept_data) > max_size):
        raise _NotConvertedError("kept", reason, None if job.in_place else kept_data)
