"""Write a worker's result. This runs only in the calling process."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from quantize.batch.convert import JobResult
from quantize.batch.job import Job
from quantize.batch.names import normalize_path
from quantize.batch.outcome import Outcome, make_failed_outcome, make_skipped_outcome
from quantize.batch.overwrite_policy import OverwritePolicy
from quantize.batch.walk import STREAM
from quantize.errors import Message, OutputError, QuantizeError
from quantize.formats.atomic import write_all, write_atomically


def write_job_result(
    job: Job, result: JobResult, preview_path: Path | None, policy: OverwritePolicy, dry_run: bool
) -> Outcome:
    """Write the output and the preview of `result`, unless `dry_run`, and return the Outcome."""
    if result.outcome.status == "skipped":
        return replace(result.outcome, input=job.source)
    is_copy = result.outcome.status == "kept"
    path = (job.copy_path if is_copy else job.output) or job.source
    data = result.output_data
    try:
        if job.existing_output:
            return _verify_existing_output(job.source, job.existing_output, data)
        changed = _is_output_changed(job, path, data)
        notes = (*_describe_other_outputs(job, path), *result.outcome.notes)
        outcome = replace(
            result.outcome, input=job.source, output=path, changed=changed, notes=notes
        )
        if dry_run:
            return outcome
        if path == STREAM:
            _write_to_stdout(data or b"")
        elif job.stamp is not None:
            if data:
                write_atomically(path, data, stamp=job.stamp)
        elif data and path != job.source:
            inherits_mode = is_copy and job.source != STREAM
            policy.write_file(path, data, job.source.stat().st_mode if inherits_mode else 0o777)
        if preview_path and result.preview_data:
            policy.write_file(preview_path, result.preview_data)
    except (QuantizeError, OSError) as error:
        return make_failed_outcome(job.source, getattr(error, "strerror", None) or error)
    return outcome


def _describe_other_outputs(job: Job, path: Path) -> list[str]:
    """Return a note if a file exists at the alternative to `path`: `output` or `copy_path`.

    That file is not deleted, because it may be the user's and not an earlier output.
    """
    return [
        f"{other_path} also exists; if it is an earlier output of this input, delete it"
        for other_path in {job.output, job.copy_path or path} - {job.source}
        if normalize_path(other_path) != normalize_path(path) and os.path.lexists(other_path)
    ]


def _is_output_changed(job: Job, path: Path, data: bytes | None) -> bool:
    """Return True if `data` is to be written and differs from the contents of `path`."""
    if not data or (path == job.source and job.stamp is None and path != STREAM):
        return False
    return not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data)


def _verify_existing_output(source: Path, output: Path, expected_data: bytes | None) -> Outcome:
    """Return a skipped Outcome if `output` contains `expected_data`, or raise OutputError."""
    if output.read_bytes() == expected_data:
        return make_skipped_outcome(source, output, "the output exists")
    raise OutputError(Message("{} is out of date; use `force`", output))


def _write_to_stdout(data: bytes) -> None:
    if sys.stdout is None:
        raise OutputError("standard output is closed")
    write_all(sys.stdout.buffer, data)
    sys.stdout.buffer.flush()
