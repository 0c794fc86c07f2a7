"""The command's three modes (convert, extract and compare), and its exit status."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quantize import __version__
from quantize.api.validation import list_option_files
from quantize.batch.dispatch import Dispatcher
from quantize.batch.exclusion import ExcludePatterns
from quantize.batch.overwrite_policy import OverwritePolicy
from quantize.batch.run import FileOptions, parse_input_paths, plan_run
from quantize.batch.walk import STREAM, find_input_files
from quantize.cli.console import Console, is_terminal
from quantize.cli.flags import OPTION_GROUPS, GroupedCommand
from quantize.cli.messages import format_message
from quantize.errors import (
    Message,
    OptionError,
    QuantizeError,
    build_conflict_error,
    format_option,
    get_message,
)
from quantize.formats.writing.formats import validate_sheet_path
from quantize.formats.writing.pillow import encode_with_pillow

if TYPE_CHECKING:
    from concurrent.futures import Executor

Flags = dict[str, Any]

_EXIT_FAILURE = 1
_EXIT_USAGE = 2
_SIGPIPE = 13  # The signal module does not define it on Windows.

_MODE_FLAGS = frozenset({"extract", "compare"})
# Flags that each mode rejects. The API rejects the image options that do not apply.
_CONVERT_ONLY_FLAGS = ("in_place", "skip_if_larger", "skip_unsupported", "report", "check")
_REJECTED_FLAGS_BY_MODE = {
    "extract": (*_CONVERT_ONLY_FLAGS, "preview", "compare"),
    "compare": (
        *_CONVERT_ONLY_FLAGS,
        *("colors", "shared_palette", "quality", "max_size", "json", "exclude"),
    ),
}
_EXTRACT_ONLY_FLAGS = ("ignore", "sort", "vivid")


@click.command(
    cls=GroupedCommand,
    params=[option for group in OPTION_GROUPS.values() for option in group],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=True,
)
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.version_option(__version__, message="%(prog)s %(version)s")
def run_command(inputs: tuple[str, ...], **all_flags: Any) -> None:
    """Reduce images to a few colors. An INPUT is an image, a directory, or - for stdin."""
    flags = {name: value for name, value in all_flags.items() if value not in (None, ())}
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        paths = parse_input_paths(_expand_wildcards(inputs) if sys.platform == "win32" else inputs)
        succeeded = _run_selected_mode(paths, flags)
        sys.exit(0 if succeeded else _EXIT_FAILURE)
    except QuantizeError as error:
        click.echo(f"error: {format_message(get_message(error))}", err=True)
        sys.exit(_EXIT_USAGE if isinstance(error, OptionError) else _EXIT_FAILURE)
    except BrokenPipeError:
        sys.exit(128 + _SIGPIPE)
    except OSError as error:
        click.echo(f"error: {error.strerror}", err=True)
        sys.exit(_EXIT_FAILURE)
    except KeyboardInterrupt:
        click.echo("interrupted", err=True)
        sys.exit(128 + signal.SIGINT)


def _run_selected_mode(inputs: list[Path], flags: Flags) -> bool:
    """Run the mode that `flags` selects, and return True on success.

    Each step pops the flags that it handles. The remaining ones are the API's image options.
    """
    _check_mode_flags(flags)
    is_convert_mode = not flags.keys() & _MODE_FLAGS
    output = flags.get("output", "-" if inputs == [STREAM] else None)
    is_image_on_stdout = is_convert_mode and output == "-"
    if is_image_on_stdout and is_terminal(sys.stdout):
        raise OptionError(
            Message("cannot write an image to a terminal; redirect stdout, or use `output`")
        )
    console = Console(
        json=flags.pop("json", False),
        quiet=flags.pop("quiet", False),
        check="check" in flags,
        is_image_on_stdout=is_image_on_stdout,
        list_palette="palette" in flags and "colors" in flags,
    )
    if "compare" in flags:
        return _run_compare(inputs, flags, console)
    jobs = flags.pop("jobs", None)
    with closing(Dispatcher(jobs, processes=_create_process_pool)) as dispatcher:
        if flags.pop("extract", False):
            return _run_extract(inputs, flags, console, dispatcher)
        return _run_convert(inputs, flags, console, dispatcher)


def _check_mode_flags(flags: Flags) -> None:
    for mode, rejected_flags in _REJECTED_FLAGS_BY_MODE.items():
        if mode in flags and (conflicts := [name for name in rejected_flags if name in flags]):
            raise build_conflict_error(mode, conflicts[0])
    for name in _EXTRACT_ONLY_FLAGS:
        if name in flags and "extract" not in flags:
            raise OptionError(Message("{} needs `extract`", format_option(name)))


def _create_process_pool(worker_count: int) -> Executor:
    from quantize.batch.workers import WorkerPool

    return WorkerPool(worker_count, can_fork=True)


def _expand_wildcards(inputs: Iterable[str]) -> Iterator[str]:
    """Expand wildcards, which Windows shells do not. A path that exists is taken literally."""
    from glob import glob

    for name in inputs:
        if os.path.lexists(name):
            yield name
        else:
            pattern = os.path.expandvars(os.path.expanduser(name)).replace("[", "[[]")
            yield from sorted(glob(pattern, recursive=True)) or [name]


def _build_overwrite_policy(
    inputs: list[Path], exclude: ExcludePatterns, flags: Flags
) -> OverwritePolicy:
    return OverwritePolicy(
        inputs=inputs,
        option_files=list_option_files(flags),
        exclude=exclude,
        force=flags.pop("force", False),
        skip_existing=flags.pop("skip_existing", False),
    )


def _run_convert(
    inputs: list[Path], flags: Flags, console: Console, dispatcher: Dispatcher
) -> bool:
    file_flags = {name: flags.pop(name) for name in FileOptions._fields if name in flags}
    options = FileOptions(**file_flags)
    run = plan_run(inputs, options, flags, dispatcher, console.on_frame_progress, console.on_trial)
    return console.print_outcomes(run)


def _run_extract(
    inputs: list[Path], flags: Flags, console: Console, dispatcher: Dispatcher
) -> bool:
    from quantize.api.extraction import PaletteExtractor
    from quantize.batch.palettes import plan_extraction

    exclude = ExcludePatterns(flags.pop("exclude", ()))
    input_files = find_input_files(inputs, skipped_directories=[], exclude=exclude)
    policy = _build_overwrite_policy([file.path for file in input_files], exclude, flags)
    output = Path(flags.pop("output", STREAM))
    output_file = None if output == STREAM else output
    shared_palette = flags.pop("shared_palette", False)
    extractor = PaletteExtractor(flags)
    run = plan_extraction(input_files, output_file, extractor, shared_palette, policy, dispatcher)
    return console.print_outcomes(run)


def _run_compare(inputs: list[Path], flags: Flags, console: Console) -> bool:
    from quantize.api.functions import compare

    source = inputs[0]
    sizes = flags.pop("compare").replace(",", " ").split()
    if len(inputs) > 1 or os.path.isdir(source):
        raise OptionError(Message("`compare` takes one image"))
    if not all(size.isdecimal() for size in sizes):
        raise OptionError(Message("`compare` takes palette sizes, such as 4,8,16,64"))
    if "preview" in flags and "output" in flags:
        raise OptionError(
            Message("with `compare`, `preview` and `output` both set the output path; use only one")
        )
    stem = "stdin" if source == STREAM else source.stem
    default_path = source.parent / f"{stem}-compare.png"
    path = validate_sheet_path(flags.pop("preview", None) or flags.pop("output", default_path))
    flags.pop("jobs", None)
    policy = _build_overwrite_policy(inputs, ExcludePatterns(), flags)
    if not policy.reserve_path(path):
        policy.check_up_to_date(path, inputs)
        console.print_line(f"{path}  skipped: the output exists")
        return True
    image = Dispatcher(jobs=1).resolve_source(source) if source == STREAM else source
    sheet = compare(image, map(int, sizes), **flags)
    policy.write_file(path, encode_with_pillow(sheet, "Png"))
    console.print_line(f"{source} -> {path}")
    return True
