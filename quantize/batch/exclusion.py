"""Match `exclude` patterns against paths. Either may be relative or contain symbolic links."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path

_WILDCARD = re.compile(r"[*?[]")


class ExcludePatterns:
    """Each pattern matches as a path, or as consecutive path components: "raw", "icons/*.png"."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        # A bracket may open a character class, or be part of a name.
        spellings = {
            text for pattern in patterns for text in (pattern, pattern.replace("[", "[[]"))
        }
        paths = [Path(os.path.expanduser(text)) for text in spellings if text]
        self._component_patterns = [
            Path(os.path.normpath(path)).as_posix().removeprefix("**/").strip("/") for path in paths
        ]
        self._absolute_patterns = [pattern for path in paths for pattern in _resolve_pattern(path)]

    def matches_path(self, path: Path) -> bool:
        resolvers = (os.path.abspath, os.path.realpath) if self._component_patterns else ()
        return any(self._matches_absolute_path(Path(resolve(path))) for resolve in resolvers)

    def _matches_absolute_path(self, path: Path) -> bool:
        return any(
            fnmatch(f"{path.as_posix()}/", f"{pattern}/*") for pattern in self._absolute_patterns
        ) or any(
            _matches_components(_remove_ancestor_directories(path, pattern), pattern)
            for pattern in self._component_patterns
        )


def _resolve_pattern(pattern: Path) -> list[str]:
    """Return `pattern` as an absolute glob, and as an escaped path: a name may contain "["."""
    literal_parts = list(takewhile(lambda part: not _WILDCARD.search(part), pattern.parts))
    directory = _escape_real_path(Path(*literal_parts))
    return ["/".join([directory, *pattern.parts[len(literal_parts) :]]), _escape_real_path(pattern)]


def _escape_real_path(path: Path) -> str:
    return _WILDCARD.sub(r"[\g<0>]", Path(os.path.realpath(path)).as_posix()).rstrip("/")


def _matches_components(path: Path, pattern: str) -> bool:
    return fnmatch(f"/{path.as_posix()}/", f"*/{pattern}/*")


def _remove_ancestor_directories(path: Path, pattern: str) -> Path:
    """Remove the working directory's ancestors from `path` if a leading wildcard matches them.

    Otherwise "*test*" would exclude every file of a project that is stored under "/latest".
    """
    if _WILDCARD.search(pattern.split("/")[0]):
        for directory in Path.cwd().parents:
            if path.is_relative_to(directory):
                is_match = _matches_components(directory, pattern)
                return path.relative_to(directory) if is_match else path
    return path
