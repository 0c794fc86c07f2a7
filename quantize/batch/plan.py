"""Determine the path and format of every output before any conversion starts."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from quantize.batch.exclusion import ExcludePatterns
from quantize.batch.in_place import plan_in_place
from quantize.batch.job import Job
from quantize.batch.names import OutputName, assign_output_paths
from quantize.batch.numbered_frames import check_frames_output, list_frame_paths
from quantize.batch.outcome import Outcome, make_failed_outcome, make_skipped_outcome
from quantize.batch.overwrite_policy import OverwritePolicy, get_file_identity
from quantize.batch.walk import STREAM, InputFile, find_input_files
from quantize.errors import InputError, Message, OptionError, QuantizeError, build_conflict_error
from quantize.formats.reading.input_formats import IMAGE_SUFFIXES
from quantize.formats.reading.sources import StrPath, read_file_info, wrap_input_errors
from quantize.formats.writing.formats import FORMATS, PNG, choose_output_format, get_path_format
from quantize.model.settings import Settings

_OUTPUT_TAG = "-quantized"


class OutputLayout:
    """The files found in `inputs`, and the file or directories that receive their outputs."""

    def __init__(
        self,
        inputs: list[Path],
        output: StrPath | None,
        in_place: bool,
        exclude: ExcludePatterns,
        settings: Settings,
    ) -> None:
        if not inputs:
            raise OptionError("no input was given")
        if output == "":
            raise OptionError(Message("`output` is empty"))
        if in_place and output is not None:
            raise build_conflict_error("in_place", "output")
        if STREAM in inputs and (len(inputs) > 1 or in_place):
            raise OptionError(
                Message("standard input cannot be used with other inputs or `in_place`")
            )
        if output is None and STREAM in inputs:
            output = STREAM
        directories = [path for path in inputs if path != STREAM and os.path.isdir(path)]
        self.in_place = in_place
        self._has_multiple_inputs = len(inputs) > 1
        self.is_single_file = not self._has_multiple_inputs and not directories
        self._output = None if output is None else Path(output)
        is_file_output = output is not None and self._is_file_path(os.fspath(output))
        self.output_file = self._output if is_file_output else None
        self.frame_paths: list[Path] = []
        """Set if the inputs are the frames of one animation."""
        if self.output_file and not self.is_single_file:
            check_frames_output(self.output_file, settings)
            self.frame_paths = list_frame_paths(
                find_input_files(inputs, [], exclude), self.output_file
            )
            self.input_files = [InputFile(path) for path in self.frame_paths]
            self.is_single_file = True
            return
        output_directories = [] if in_place else list(map(self._get_output_directory, directories))
        if self._output:
            output_directories.append(self._output)
        self.input_files = find_input_files(
            inputs, output_directories, exclude, follow_links=not in_place
        )

    def build_output_name(self, input_file: InputFile, suffix: str) -> OutputName:
        path, root = input_file.path, input_file.root
        if root is not None:
            directory = self._get_output_directory(root) / path.parent.relative_to(root)
            return OutputName(path, directory, tag="", suffix=suffix)
        if self._output:
            source = Path("stdin") if path == STREAM else path
            return OutputName(source, self._output, tag="", suffix=suffix)
        return OutputName(path, path.parent, tag=_OUTPUT_TAG, suffix=suffix)

    def _get_output_directory(self, input_directory: Path) -> Path:
        """Return the directory that mirrors the tree of `input_directory`."""
        if input_directory.name in ("", ".."):
            input_directory = Path(os.path.abspath(input_directory))
        if not self._output:
            return input_directory.parent / (input_directory.name + _OUTPUT_TAG)
        return self._output / input_directory.name if self._has_multiple_inputs else self._output

    def _is_file_path(self, output: str) -> bool:
        """Return True if `output` denotes a file or stdout, and False if a directory."""
        if output == "-":
            return True
        if output.endswith(("/", os.sep)) or os.path.isdir(output):
            return False
        suffix = Path(output).suffix.lower()
        return (
            os.path.exists(output)
            or suffix in IMAGE_SUFFIXES
            or (self.is_single_file and bool(suffix))
        )


def plan_jobs(
    layout: OutputLayout, settings: Settings, policy: OverwritePolicy, keeps_originals: bool
) -> list[Job | Outcome]:
    """Return a Job, or a skipped or failed Outcome, for each of `layout.input_files`."""
    if layout.in_place:
        return plan_in_place(layout.input_files, settings, policy)
    if layout.output_file and layout.frame_paths:
        job = _build_single_job(layout.frame_paths[0].parent, layout.output_file, settings, False)
        return [_reserve_outputs(job._replace(frame_paths=layout.frame_paths), policy)]
    if layout.output_file and layout.input_files:
        source = layout.input_files[0].path
        jobs = [_build_single_job(source, layout.output_file, settings, keeps_originals)]
    else:
        jobs = _build_directory_jobs(layout, settings, keeps_originals)
    return [
        make_failed_outcome(file.path, file.error) if file.error else _reserve_outputs(job, policy)
        for file, job in zip(layout.input_files, jobs, strict=True)
    ]


def _build_single_job(source: Path, output: Path, settings: Settings, keeps_original: bool) -> Job:
    format_name = settings.format if output == STREAM else get_path_format(output, settings.format)
    copy_path = _choose_copy_path(source, output) if keeps_original else None
    return Job(source, output, format_name, copy_path)


def _build_directory_jobs(
    layout: OutputLayout, settings: Settings, keeps_originals: bool
) -> list[Job]:
    """Return a Job for each input file, with an output name derived from the input's name."""
    files = layout.input_files
    format_names = [
        settings.format or _choose_default_format(file.path, settings) for file in files
    ]
    output_names = [
        layout.build_output_name(file, FORMATS[format_name].suffixes[0])
        for file, format_name in zip(files, format_names, strict=True)
    ]
    output_paths = assign_output_paths(output_names, reserve_copies=keeps_originals)
    jobs = []
    for file, format_name, paths in zip(files, format_names, output_paths, strict=True):
        copy_path = paths.output if file.path == STREAM else paths.copy_path
        jobs.append(
            Job(
                source=file.path,
                output=paths.output,
                format=format_name,
                copy_path=copy_path if keeps_originals else None,
                has_name_conflict=paths.has_name_conflict,
            )
        )
    return jobs


def _choose_default_format(path: Path, settings: Settings) -> str:
    """Return the name of the output format for `path`: PNG, unless it is a GIF, WebP or video."""
    suffix = path.suffix.lower()
    can_be_animated = suffix in (".gif", ".webp") or suffix not in IMAGE_SUFFIXES
    if not (can_be_animated and settings.input.frame is None and os.path.isfile(path)):
        return PNG.name
    try:
        contents = read_file_info(path)
    except InputError:  # The job reports the error when it runs.
        return PNG.name
    return choose_output_format(None, contents.format.default_format, contents.frame_count > 1).name


def _reserve_outputs(job: Job, policy: OverwritePolicy) -> Job | Outcome:
    """Reserve the paths of `job`, and return the updated Job, or a skipped or failed Outcome."""
    if job.output == STREAM:
        return job
    copy_identity = get_file_identity(job.copy_path) if job.copy_path else None
    paths = [job.output]
    if copy_identity is not None and copy_identity == get_file_identity(job.source):
        job = job._replace(copy_path=job.source)
    elif job.copy_path and policy.is_excluded_file(job.copy_path):
        job = job._replace(copy_path=None)
    elif job.copy_path and job.copy_path != job.output:
        paths.append(job.copy_path)
    try:
        for path in paths:
            if not policy.reserve_path(path):
                # A checkout or a copy also changes the modification time, so compare the contents.
                if job.has_name_conflict or policy.has_newer_source(
                    path, job.frame_paths or [job.source]
                ):
                    return job._replace(existing_output=path)
                return make_skipped_outcome(job.source, path, "the output exists")
    except QuantizeError as error:
        return make_failed_outcome(job.source, error)
    return job


def _choose_copy_path(source: Path, output: Path) -> Path | None:
    """Return `output` with the suffix of `source`, or None if an unrelated file exists there.

    The user named only `output`, so no other file is overwritten, except an identical copy.
    """
    copy_path = output if STREAM in (output, source) else output.with_suffix(source.suffix)
    if (
        copy_path == output
        or not os.path.lexists(copy_path)
        or get_file_identity(copy_path) == get_file_identity(source)
    ):
        return copy_path
    from quantize.formats.metadata import strip_metadata

    with suppress(OSError, InputError), wrap_input_errors(None):
        if copy_path.is_file() and copy_path.read_bytes() == strip_metadata(source.read_bytes()):
            return copy_path
    return None
