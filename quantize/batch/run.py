"""Planning and running a batch of conversions, for the command and for quantize_files()."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from quantize.api.validation import list_option_files, validate_options
from quantize.batch.convert import JobResult, JobSettings, convert_file
from quantize.batch.dispatch import Dispatcher, Task
from quantize.batch.exclusion import ExcludePatterns
from quantize.batch.in_place import is_lossless_request
from quantize.batch.job import Job
from quantize.batch.outcome import Outcome, Run, make_skipped_outcome
from quantize.batch.output import write_job_result
from quantize.batch.overwrite_policy import OverwritePolicy
from quantize.batch.plan import OutputLayout, plan_jobs
from quantize.color.pixels import MAX_COLORS
from quantize.errors import Message, OptionError, OutputError, build_conflict_error
from quantize.formats.atomic import write_atomically
from quantize.formats.reading.loading import ProgressCallback
from quantize.formats.reading.sources import StrPath
from quantize.formats.writing.formats import FORMATS, PNG, validate_sheet_path
from quantize.model.settings import resolve_settings

if TYPE_CHECKING:
    from quantize.views.report import Report

_CONFLICTING_OPTIONS = (
    ("in_place", "skip_existing"),
    ("shared_palette", "skip_if_larger"),
    ("check", "report"),
    ("check", "preview"),
)
# Values of `Task.cost`.
_DITHER_COST = 10
_TARGET_COST = 50


class FileOptions(NamedTuple):
    """The options of `quantize_files` that concern files, and not the conversion of one image."""

    output: StrPath | None = None
    force: bool = False
    skip_existing: bool = False
    in_place: bool = False
    skip_if_larger: bool = False
    shared_palette: bool = False
    preview: StrPath | None = None
    report: StrPath | None = None
    check: bool = False
    exclude: Sequence[str] = ()
    skip_unsupported: bool = False


def parse_input_paths(inputs: StrPath | Iterable[StrPath]) -> list[Path]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if "" in paths:  # An unset shell variable must not select the working directory.
        raise OptionError("an input path is empty")
    return [Path(path) for path in paths]


def plan_run(
    inputs: list[Path],
    options: FileOptions,
    keywords: Mapping[str, Any],
    dispatcher: Dispatcher,
    progress: ProgressCallback | None = None,
    on_trial: Callable[[], None] | None = None,
) -> Run:
    """Validate `options` and the image `keywords`, plan every output, and return the lazy Run."""
    for first, second in _CONFLICTING_OPTIONS:
        if getattr(options, first) and getattr(options, second):
            raise build_conflict_error(first, second)
    is_lossless = options.in_place and is_lossless_request({**keywords, **options._asdict()})
    if is_lossless:
        keywords = {**keywords, "colors": MAX_COLORS}
    settings = resolve_settings(validate_options(keywords))
    exclude = ExcludePatterns(options.exclude)
    layout = OutputLayout(inputs, options.output, options.in_place, exclude, settings)
    if options.skip_if_larger and layout.frame_paths:
        raise OptionError(Message("`skip_if_larger` has no one original to keep for frames"))
    if options.preview is not None and not layout.is_single_file:
        raise OptionError(Message("`preview` takes one image; for several, use `report`"))
    policy = OverwritePolicy(
        inputs=[input_file.path for input_file in layout.input_files],
        option_files=list_option_files(keywords),
        exclude=exclude,
        force=options.force or (options.check and not options.skip_existing),
        skip_existing=options.skip_existing,
    )
    plan = plan_jobs(layout, settings, policy, options.skip_if_larger)
    jobs = [entry for entry in plan if isinstance(entry, Job)]
    preview_path = validate_sheet_path(options.preview) if options.preview else None
    if preview_path and not policy.reserve_path(preview_path) and jobs:
        raise _build_stale_output_error(preview_path)
    report_path = Path(options.report) if options.report else None
    report = None
    if report_path:
        paths = [entry.source if isinstance(entry, Job) else entry.input for entry in plan]
        report = _create_report(report_path, policy, paths, {**keywords, **options._asdict()})

    def iter_outcomes() -> Iterator[Outcome]:
        shared_table = None
        if options.shared_palette and jobs and not layout.frame_paths:
            from quantize.batch.sharing import build_shared_table

            is_raw = FORMATS[jobs[0].format or PNG.name].is_raw
            shared_settings = settings.flatten_for_display() if is_raw else settings
            shared_table = build_shared_table(plan, shared_settings, dispatcher)
        base_settings = JobSettings(
            settings=settings,
            shared_table=shared_table,
            in_place=options.in_place,
            is_lossless=is_lossless,
            needs_preview=preview_path is not None,
        )
        if dispatcher.is_inline(len(jobs)):
            base_settings = base_settings._replace(progress=progress, on_trial=on_trial)
        tasks = [_build_task(job, base_settings, options.skip_if_larger, report) for job in jobs]
        results = dispatcher.run_tasks(convert_file, tasks)
        for entry in plan:
            result = next(results) if isinstance(entry, Job) else entry
            if isinstance(result, Outcome):
                outcome = _skip_unsupported(result) if options.skip_unsupported else result
                result = JobResult(outcome)
            elif isinstance(entry, Job):
                outcome = write_job_result(entry, result, preview_path, policy, options.check)
            if report:
                report.add_record(outcome.as_dict(), result.report_images)
            yield outcome
        if report_path and report:
            is_earlier_report = report.is_report_file(report_path)
            write_file = write_atomically if is_earlier_report else policy.write_file
            write_file(report_path, report.render_html())

    return Run(iter_outcomes(), file_count=len(plan))


def _build_task(
    job: Job, base_settings: JobSettings, skip_if_larger: bool, report: Report | None
) -> Task:
    settings = base_settings.settings
    job_settings = base_settings._replace(
        settings=settings._replace(format=job.format),
        can_keep_original=skip_if_larger and (base_settings.in_place or job.copy_path is not None),
        report_image_bytes=report.compute_image_budget(job.source) if report else 0,
        output_name=job.output.name,
        frame_paths=[path.absolute() for path in job.frame_paths],
    )
    output_format = FORMATS[job.format or PNG.name]
    is_memory_intensive = bool(settings.target) or output_format.is_memory_intensive
    cost = _TARGET_COST if settings.target else _DITHER_COST if settings.dither.is_enabled else 1
    return Task(job.source, job_settings, is_memory_intensive, cost)


def _skip_unsupported(outcome: Outcome) -> Outcome:
    """Return `outcome` as "skipped" if it failed because of the contents of an existing file."""
    if outcome.error is None or not outcome.is_unsupported or not os.path.isfile(outcome.input):
        return outcome
    reason = outcome.error.removeprefix(f"{outcome.input}: ")
    return make_skipped_outcome(outcome.input, None, reason)


def _create_report(
    path: Path, policy: OverwritePolicy, input_paths: list[Path], options: Mapping[str, Any]
) -> Report:
    from quantize.views.report import Report

    # With `skip_existing`, an earlier report is overwritten, but no other kind of file.
    if not policy.reserve_path(path) and not Report.is_report_file(path):
        raise _build_stale_output_error(path)
    return Report(input_paths, options, path if options["skip_existing"] else None)


def _build_stale_output_error(path: Path) -> OutputError:
    return OutputError(
        Message("{} exists and would be out of date; delete it, or use `force`", path)
    )
