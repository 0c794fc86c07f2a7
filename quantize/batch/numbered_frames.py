"""Deciding which input files are the frames of one animation, and in what order."""

from __future__ import annotations

import re
from pathlib import Path

from quantize.batch.overwrite_policy import get_file_identity
from quantize.batch.walk import InputFile
from quantize.errors import InputError, Message, OptionError
from quantize.formats.reading.sources import read_file_info
from quantize.formats.writing.formats import FORMATS
from quantize.model.settings import Settings


def check_frames_output(output: Path, settings: Settings) -> None:
    """Raise OptionError unless several inputs may be joined into the file `output`."""
    can_animate = any(
        format.supports_animation
        and (output.suffix.lower() in format.suffixes or format.name == settings.format)
        for format in FORMATS.values()
    )
    if not (can_animate and settings.input.fps):
        advice = Message("; to make them an animation, add `fps`" if can_animate else "")
        template = "`output` must be a directory for several images; got {}{}"
        raise OptionError(Message(template, output, advice))


def list_frame_paths(input_files: list[InputFile], output: Path) -> list[Path]:
    """Return the frames in natural order, without subdirectories or an earlier `output`."""
    output_identity = get_file_identity(output)
    paths = []
    for path, root, error in input_files:
        if root not in (None, path.parent):
            continue
        if error:
            raise InputError(f"{path}: {error}")
        is_output = (
            root and output_identity is not None and get_file_identity(path) == output_identity
        )
        if not (is_output and read_file_info(path).frame_count > 1):
            paths.append(path)
    if not paths:
        raise InputError("no frames were found; subdirectories are not searched for frames")
    return sorted(paths, key=_get_natural_key)


def _get_natural_key(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
