"""quantize_files()."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import closing
from typing import Unpack

from quantize.api import values
from quantize.api.keywords import Keywords
from quantize.batch.dispatch import Dispatcher
from quantize.batch.outcome import Outcome
from quantize.batch.run import FileOptions, parse_input_paths, plan_run
from quantize.formats.reading.loading import ProgressCallback
from quantize.formats.reading.sources import StrPath


def quantize_files(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    colors: int | None = None,
    force: bool = False,
    skip_existing: bool = False,
    in_place: bool = False,
    skip_if_larger: bool = False,
    skip_unsupported: bool = False,
    shared_palette: bool = False,
    preview: StrPath | None = None,
    report: StrPath | None = None,
    check: bool = False,
    exclude: str | Iterable[str] = (),
    jobs: int | None = None,
    executor: Executor | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Keywords],
) -> list[Outcome]:
    """Quantize files and directories as the command does, and return an Outcome for each file.

    Invalid options raise immediately. An invalid file gives a "failed" outcome, and the remaining
    files are still processed.

    Args:
        inputs: Paths of files and directories.
        colors: The maximum palette size, as for `quantize`.
        output: A file or directory. By default, NAME-quantized next to each input. With `fps`,
            several stills and one GIF, WebP or PNG file make an animation.
        force: Overwrite existing outputs. Inputs are never overwritten.
        skip_existing: Skip inputs whose output exists, to resume an interrupted run.
        in_place: Replace each input. Lossless, unless `colors`, `palette` or a target is given.
        skip_if_larger: Keep the original, without its metadata, if the result is no smaller or
            `quality` is unreachable.
        skip_unsupported: Report a file that cannot be converted as "skipped", not "failed".
        shared_palette: Use one palette, with the same indices, for all inputs.
        preview: The path of a preview sheet to write. Requires a single input.
        report: The path of an HTML report to write.
        check: Write nothing. `Outcome.changed` says whether each output would change.
        exclude: Patterns of files and directories to exclude, such as "icons/*.png".
        jobs: The number of files to process concurrently. With an `executor`, up to twice that
            number are in flight.
        executor: Runs the conversions instead of the built-in workers.
        on_outcome: Called with each outcome when it is ready, in input order.
        progress: Called with (done, total) frame counts in each pass over an animation, if files
            are processed one at a time.
        options: The keyword options of `quantize`.
    """
    file_options = FileOptions(
        output=output,
        force=force,
        skip_existing=skip_existing,
        in_place=in_place,
        skip_if_larger=skip_if_larger,
        shared_palette=shared_palette,
        preview=preview,
        report=report,
        check=check,
        exclude=[exclude] if isinstance(exclude, str) else list(exclude),
        skip_unsupported=skip_unsupported,
    )
    if jobs is not None:
        jobs = values.validate_integer("jobs", jobs, minimum=1)
    keywords = {"colors": colors, **options}
    outcomes = []
    with closing(Dispatcher(jobs, executor)) as dispatcher:
        run = plan_run(parse_input_paths(inputs), file_options, keywords, dispatcher, progress)
        for outcome in run.outcomes:
            outcomes.append(outcome)
            if on_outcome:
                on_outcome(outcome)
    return outcomes
