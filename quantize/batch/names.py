"""Assign a unique path to every output, also on case-insensitive file systems."""

from __future__ import annotations

import os
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class OutputName(NamedTuple):
    """The parts of an output's preferred path, `directory / (source.stem + tag + suffix)`."""

    source: Path
    directory: Path
    tag: str
    suffix: str

    def build_output_path(self, stem: str) -> Path:
        return self.directory / (stem + self.tag + self.suffix)

    def build_copy_path(self, stem: str) -> Path:
        return self.directory / (stem + self.tag + self.source.suffix)


class OutputPaths(NamedTuple):
    output: Path
    copy_path: Path
    """The path for the original, if it is kept instead of the quantized result."""
    has_name_conflict: bool
    """True if an earlier run may have assigned `output` to another source."""


def normalize_path(path: Path) -> str:
    """Return a key that is equal for paths that differ only in case or Unicode normalization."""
    return unicodedata.normalize("NFC", os.path.abspath(path)).casefold()


def assign_output_paths(names: list[OutputName], reserve_copies: bool) -> list[OutputPaths]:
    """Return unique paths for `names`. With `reserve_copies`, the copy paths are unique too.

    If sources share a stem, one that already has the output's suffix gets the preferred path, and
    the others keep their suffix: a.png, a.jpg.png. Remaining conflicts get -2, -3 and so on.
    The order of `names` does not affect the assignment.
    """
    indices_by_path = defaultdict(list)
    for index, name in enumerate(names):
        indices_by_path[normalize_path(name.build_output_path(name.source.stem))].append(index)
    stems = {}
    conflict_indices = set()
    for indices in indices_by_path.values():
        has_conflict = len(indices) > 1
        for index in indices:
            name = names[index]
            had_conflict = os.path.lexists(name.build_output_path(name.source.name))
            if has_conflict or had_conflict:
                conflict_indices.add(index)
            keeps_suffix = has_conflict and name.source.suffix.lower() != name.suffix
            stems[index] = name.source.name if keeps_suffix else name.source.stem

    def get_sort_key(index: int) -> tuple[bool, str]:
        source = names[index].source
        return stems[index] != source.stem, str(source)

    reserved_keys: set[str] = set()
    paths_by_index = {}
    for index in sorted(stems, key=get_sort_key):
        name = names[index]
        attempt = 1
        while True:
            counter = f"-{attempt}" if attempt > 1 else ""
            output = name.build_output_path(stems[index] + counter)
            copy_path = name.build_copy_path(name.source.stem + counter)
            keys = {normalize_path(output)}
            if reserve_copies:
                keys.add(normalize_path(copy_path))
            if not keys & reserved_keys:
                break
            attempt += 1
        reserved_keys |= keys
        has_name_conflict = index in conflict_indices or attempt > 1
        paths_by_index[index] = OutputPaths(output, copy_path, has_name_conflict)
    return [paths_by_index[index] for index in range(len(names))]
