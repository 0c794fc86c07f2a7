"""The planned conversion of one file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from quantize.formats.atomic import FileStamp


class Job(NamedTuple):
    source: Path
    output: Path
    format: str | None
    """None if `output` is stdout and the format depends on the input's contents."""
    copy_path: Path | None = None
    """The path for a kept original, which may equal `source`. None if it cannot be kept."""
    stamp: FileStamp | None = None
    """The stamp of `source` at planning time. Set only if `source` is replaced in place."""
    has_name_conflict: bool = False
    """True if an earlier run may have assigned `output` to another source."""
    existing_output: Path | None = None
    """An output that may be out of date. It is compared with the result, and nothing is written."""
    frame_paths: Sequence[Path] = ()
    """If set, these files are the frames of the input, and `source` is their directory."""
