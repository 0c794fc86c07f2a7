"""Extract palettes from files and directories."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from quantize.api.extraction import PaletteExtractor
from quantize.batch.dispatch import Dispatcher, Task
from quantize.batch.outcome import Outcome, Run, make_failed_outcome, make_skipped_outcome
from quantize.batch.overwrite_policy import OverwritePolicy
from quantize.batch.walk import InputFile
from quantize.engine.histogram import Histogram, merge_histograms
from quantize.errors import Message, OptionError
from quantize.formats.palettes.files import encode_swatches, get_palette_format


def plan_extraction(
    input_files: list[InputFile],
    output: Path | None,
    extractor: PaletteExtractor,
    shared_palette: bool,
    policy: OverwritePolicy,
    dispatcher: Dispatcher,
) -> Run:
    """Return a Run with one outcome per file.

    With `shared_palette`, it has one outcome per failed file, and one for all other files.
    """
    if shared_palette and extractor.exports_table:
        raise OptionError(Message("`sort` index exports one image's table; omit `shared_palette`"))
    if output is not None and input_files:
        get_palette_format(output)  # Reject an unknown suffix before any work starts.
        if len(input_files) > 1 and not shared_palette:
            raise OptionError(
                Message("`output` stores one palette: add `shared_palette`, or use `json`")
            )
        if not policy.reserve_path(output):
            policy.check_up_to_date(output, [file.path for file in input_files])
            skipped = make_skipped_outcome(input_files[0].path, output, "the output exists")
            return Run(iter([skipped]), file_count=1)
    failures = [make_failed_outcome(file.path, file.error) for file in input_files if file.error]
    tasks = [Task(file.path, extractor) for file in input_files if not file.error]

    def extract_separate_palettes() -> Iterator[Outcome]:
        outcomes = dispatcher.run_tasks(_extract_file_palette, tasks)
        for task, outcome in zip(tasks, outcomes, strict=True):
            yield replace(outcome, input=task.path)

    def extract_shared_palette() -> Iterator[Outcome]:
        read_failures: list[Outcome] = []

        def iter_histograms() -> Iterator[Histogram]:
            for result in dispatcher.run_tasks(_build_file_histogram, tasks):
                if isinstance(result, Outcome):
                    read_failures.append(result)
                else:
                    yield result

        palette = extractor.extract_palette(merge_histograms(iter_histograms()))
        yield from read_failures
        if len(read_failures) < len(tasks):
            yield Outcome(input_files[0].root or tasks[0].path, None, "ok", palette=palette)

    def iter_outcomes() -> Iterator[Outcome]:
        yield from failures
        for outcome in extract_shared_palette() if shared_palette else extract_separate_palettes():
            yield _write_palette(outcome, output, policy, extractor.exports_table)

    return Run(iter_outcomes(), file_count=1 if shared_palette else len(input_files))


def _write_palette(
    outcome: Outcome, output: Path | None, policy: OverwritePolicy, is_stored_table: bool
) -> Outcome:
    """Write `outcome.palette` to `output` if both exist, and return the updated `outcome`."""
    if output is None or outcome.palette is None:
        return outcome
    swatches = outcome.palette.swatches
    drops_alpha = is_stored_table and not get_palette_format(output).supports_alpha
    if drops_alpha and outcome.palette.rgba[:, 3].min() < 255:
        swatches = [swatch._replace(rgba=(*swatch.rgba[:3], 255)) for swatch in swatches]
        note = f"{output.suffix} cannot store alpha, so every entry is written opaque"
        outcome = replace(outcome, notes=(*outcome.notes, note))
    policy.write_file(output, encode_swatches(swatches, output))
    return replace(outcome, output=output, changed=True)


def _extract_file_palette(source: Path | bytes, extractor: PaletteExtractor) -> Outcome:
    """Return an Outcome with the palette of `source`. The caller fills in its `input`."""
    if extractor.exports_table:
        return Outcome(Path(), None, "ok", palette=extractor.export_table(source))
    histogram, notes = extractor.count_colors(source)
    return Outcome(Path(), None, "ok", palette=extractor.extract_palette(histogram), notes=notes)


def _build_file_histogram(source: Path | bytes, extractor: PaletteExtractor) -> Histogram:
    histogram, _ = extractor.count_colors(source)
    return histogram
