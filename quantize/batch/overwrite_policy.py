"""The overwrite rules for every file that a run writes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from quantize.batch.exclusion import ExcludePatterns
from quantize.batch.names import normalize_path
from quantize.batch.walk import STREAM
from quantize.errors import Message, OutputError, build_conflict_error
from quantize.formats.atomic import write_atomically


def get_file_identity(path: Path) -> tuple[int, int] | None:
    """Return (device, inode), which all links to a file share, or None if `path` is missing."""
    try:
        file_stat = os.stat(0 if path == STREAM else path)
    except (OSError, ValueError):
        return None
    return file_stat.st_dev, file_stat.st_ino


class OverwritePolicy:
    def __init__(
        self,
        inputs: Iterable[Path],
        option_files: list[Path],
        exclude: ExcludePatterns,
        force: bool,
        skip_existing: bool,
    ) -> None:
        if force and skip_existing:
            raise build_conflict_error("force", "skip_existing")
        self._input_identities = {get_file_identity(path) for path in (*inputs, *option_files)} - {
            None
        }
        self._option_files = option_files
        self._exclude = exclude
        self._force = force
        self._skip_existing = skip_existing
        self._reserved_paths: set[str] = set()

    def reserve_path(self, path: Path) -> bool:
        """Return True if `path` may be written or False to skip it, or raise OutputError."""
        if normalize_path(path) in self._reserved_paths:
            raise OutputError(f"{path} is already another output of this run")
        self._reserved_paths.add(normalize_path(path))
        if not os.path.lexists(path):
            return True
        if get_file_identity(path) in self._input_identities:
            raise OutputError(Message("{} is an input, which only `in_place` replaces", path))
        if os.path.exists(path) and not os.path.isfile(path):
            raise OutputError(f"{path} exists and is not a regular file")
        if self._skip_existing:
            return False
        if self.is_excluded_file(path):
            raise OutputError(Message("{} matches `exclude`, so it is not overwritten", path))
        self._check_can_overwrite(path)
        return True

    def is_option_file(self, path: Path) -> bool:
        return get_file_identity(path) in map(get_file_identity, self._option_files)

    def is_excluded_file(self, path: Path) -> bool:
        return os.path.lexists(path) and self._exclude.matches_path(path)

    def has_newer_source(self, output: Path, sources: Iterable[Path]) -> bool:
        """Return True if one of `sources` or a palette file was modified after `output`."""
        files = (path for path in (*sources, *self._option_files) if os.path.isfile(path))
        return output.exists() and any(
            path.stat().st_mtime_ns > output.stat().st_mtime_ns for path in files
        )

    def check_up_to_date(self, output: Path, sources: Iterable[Path]) -> None:
        if self.has_newer_source(output, sources):
            raise OutputError(Message("{} is older than its input; use `force`", output))

    def write_file(self, path: Path, data: bytes, mode: int = 0o777) -> None:
        """Write `data` to a reserved `path`, which another program may have created since."""
        self._check_can_overwrite(path)
        write_atomically(path, data, mode)

    def _check_can_overwrite(self, path: Path) -> None:
        if not self._force and os.path.lexists(path):
            raise OutputError(Message("{} already exists; use `force` or `skip_existing`", path))
