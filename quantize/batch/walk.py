"""Find the input files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from quantize.batch.exclusion import ExcludePatterns
from quantize.formats.reading.input_formats import IMAGE_SUFFIXES

STREAM = Path("-")
"""Standard input or output."""


class InputFile(NamedTuple):
    path: Path
    root: Path | None = None
    """The input directory that contains `path`; None if `path` was itself an input."""
    error: str | None = None


def find_input_files(
    inputs: list[Path],
    skipped_directories: list[Path],
    exclude: ExcludePatterns,
    follow_links: bool = True,
) -> list[InputFile]:
    """Return the files in `inputs`, without duplicates and in a stable order.

    Directories are searched recursively, except for subdirectories in `skipped_directories`.
    """
    skipped_real_paths = {os.path.realpath(directory) for directory in skipped_directories}
    files_by_path: dict[str, InputFile] = {}
    for path in inputs:
        if path != STREAM and exclude.matches_path(path):
            continue
        files = [InputFile(path)]
        if path != STREAM and os.path.isdir(path):
            files = list(_walk_directory(path, skipped_real_paths, follow_links))
            files = files or [InputFile(path, error="the directory contains no images")]
            files = [file for file in files if not exclude.matches_path(file.path)]
        for file in files:
            files_by_path.setdefault(os.path.abspath(file.path), file)
    return list(files_by_path.values())


def _walk_directory(
    root: Path, skipped_real_paths: set[str], follow_links: bool
) -> Iterator[InputFile]:
    real_root = Path(os.path.realpath(root))
    visited = {*skipped_real_paths, str(real_root)}
    stack = [root]
    while stack:
        directory = stack.pop()
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            yield InputFile(directory, error=f"cannot be read: {error.strerror}")
            continue
        subdirectories = []
        for entry in entries:
            path = directory / entry.name
            if entry.name.startswith("."):
                continue
            if os.path.isdir(path):
                real_path = Path(os.path.realpath(path))
                # A link into the tree would duplicate files, and a link to an ancestor would loop.
                is_inside_root = real_path.is_relative_to(real_root)
                overlaps_root = is_inside_root or real_root.is_relative_to(real_path)
                is_skipped_link = entry.is_symlink() and (overlaps_root or not follow_links)
                if str(real_path) not in visited and not is_skipped_link:
                    visited.add(str(real_path))
                    subdirectories.append(path)
            elif path.suffix.lower() in IMAGE_SUFFIXES and (
                os.path.isfile(path) or not os.path.exists(path)  # A broken link is reported later.
            ):
                yield InputFile(path, root)
        stack += reversed(subdirectories)
