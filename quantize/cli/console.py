"""Print outcomes, totals and the progress bar, each to the correct stream."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from typing import IO, TYPE_CHECKING, Any

import click

from quantize.batch.in_place import NO_LOSSLESS_GAIN_NOTE
from quantize.batch.outcome import Outcome, Run
from quantize.cli import messages
from quantize.cli.messages import format_message
from quantize.text import escape_unprintable, format_count

if TYPE_CHECKING:
    from tqdm import tqdm

_TRIAL_BAR_DELAY_SECONDS = 0.6

# From the Windows console API.
_STD_OUTPUT_HANDLE = -11
_ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4


def _enable_ansi_escapes() -> bool:
    """Enable ANSI escape sequences, and return False on an old Windows console without them."""
    if sys.platform == "win32":
        import ctypes

        kernel32 = ctypes.windll.kernel32
        handle = ctypes.c_void_p(kernel32.GetStdHandle(_STD_OUTPUT_HANDLE))
        mode = ctypes.c_ulong()
        is_console = kernel32.GetConsoleMode(handle, ctypes.byref(mode))
        new_mode = mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING
        return bool(is_console and kernel32.SetConsoleMode(handle, new_mode))
    return True


def is_terminal(stream: IO[str] | None) -> bool:
    """Return True if `stream` is a TTY. It is None if it was closed when the process started."""
    return stream is not None and stream.isatty()


class Console:
    """Prints results to stdout, and errors, warnings and the progress bar to stderr.

    With `is_image_on_stdout`, results go to stderr too.
    """

    def __init__(
        self, *, json: bool, quiet: bool, check: bool, is_image_on_stdout: bool, list_palette: bool
    ) -> None:
        self._json = json
        self._quiet = quiet
        self._check = check
        self._is_image_on_stdout = is_image_on_stdout
        self._list_palette = list_palette
        self._use_color = (
            is_terminal(sys.stderr if is_image_on_stdout else sys.stdout)
            and not os.getenv("NO_COLOR")
            and _enable_ansi_escapes()
        )
        self._start_time = time.perf_counter()
        self._trial_count = 0
        self._progress_bar: tqdm[Any] | None = None

    def print_outcomes(self, run: Run) -> bool:
        """Print each outcome of `run` when it is ready, and then the totals.

        Return True if no file failed and, with `check`, no file would change.
        """
        start_time = time.perf_counter()
        status_counts = Counter[str]()
        input_bytes = output_bytes = 0
        larger_count = changed_count = reducible_count = 0
        is_batch = run.file_count > 1
        if not run.file_count and not self._quiet:
            self._print_text("warning: --exclude matches every input", to_stderr=True)
        try:
            if is_batch:
                self._update_progress(0, run.file_count, "file")
            for outcome in run.outcomes:
                self._print_outcome(outcome, is_batch)
                status_counts[outcome.status] += 1
                changed_count += outcome.changed
                input_bytes += outcome.input_bytes or 0
                output_bytes += outcome.output_bytes or 0
                reducible_count += NO_LOSSLESS_GAIN_NOTE in outcome.notes
                larger_count += messages.is_avoidably_larger(outcome)
                if is_batch:
                    self._update_progress(status_counts.total(), run.file_count, "file")
        finally:
            if self._progress_bar is not None:
                self._progress_bar.close()
        if self._check:
            if not self._quiet:
                line = f"{format_count(changed_count, 'file')} of {run.file_count:,} would change."
                self._print_text(line, to_stderr=True)
            return not status_counts["failed"] and not changed_count
        if is_batch and not self._quiet:
            seconds = time.perf_counter() - start_time
            line = messages.format_total(status_counts, input_bytes, output_bytes, seconds)
            self._print_text(line, to_stderr=self._json or not input_bytes)
        if reducible_count and not self._quiet:
            self._print_text(messages.format_lossy_advice(reducible_count), to_stderr=self._json)
        if larger_count and not self._quiet:
            subject = format_count(larger_count, "file") if is_batch else "The file"
            self._print_text(f"{subject} grew. {messages.GROWTH_ADVICE}", to_stderr=True)
        return not status_counts["failed"]

    def on_frame_progress(self, done: int, total: int) -> None:
        if self._progress_bar is None or self._progress_bar.unit == "frame":
            self._update_progress(done, total, "frame")

    def on_trial(self) -> None:
        """Count one trial of a target search. The total is unknown; a short search shows no bar."""
        self._trial_count += 1
        is_slow = time.perf_counter() - self._start_time > _TRIAL_BAR_DELAY_SECONDS
        if is_slow and (self._progress_bar is None or self._progress_bar.unit == "trial"):
            self._update_progress(self._trial_count, None, "trial")

    def print_line(self, line: str) -> None:
        if not self._quiet:
            self._print_text(escape_unprintable(line))

    def _print_outcome(self, outcome: Outcome, is_batch: bool) -> None:
        if outcome.error:
            self._print_text(f"error: {format_message(outcome.error)}", to_stderr=True)
        if not self._quiet:
            # The last note of a kept or skipped file is the reason, which its summary line shows.
            warnings = outcome.notes if outcome.status == "ok" else outcome.notes[:-1]
            for warning in warnings:
                path = escape_unprintable(str(outcome.input))
                self._print_text(f"warning: {path}: {format_message(warning)}", to_stderr=True)
        if self._json:
            import json

            record = outcome.as_dict()
            record["error"] = outcome.error and format_message(outcome.error)
            record["notes"] = [format_message(note) for note in outcome.notes]
            self._print_text(json.dumps(record))
        elif self._check:
            if outcome.changed and not self._quiet:
                self._print_text(f"would write {messages.format_summary_line(outcome)}")
        elif not self._quiet and not outcome.error:
            self._print_text("\n".join(self._format_outcome(outcome, is_batch)))

    def _format_outcome(self, outcome: Outcome, is_batch: bool) -> list[str]:
        if outcome.stats is not None and not is_batch:
            return messages.format_details(
                outcome, outcome.stats, self._use_color, self._list_palette
            )
        if outcome.stats is not None or outcome.palette is None:
            return [messages.format_summary_line(outcome)]
        lines = messages.format_palette_lines(outcome.palette, self._use_color)
        if not is_batch:
            return lines
        return [escape_unprintable(str(outcome.input)), *(f"  {line}" for line in lines)]

    def _update_progress(self, done: int, total: int | None, unit: str) -> None:
        if self._quiet or not is_terminal(sys.stderr):
            return
        if self._progress_bar is None:
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # No monitor thread may be running when workers are forked.
            self._progress_bar = tqdm(total=total, unit=unit, leave=False)
        if done < self._progress_bar.n or total != self._progress_bar.total:
            self._progress_bar.reset(total)
        self._progress_bar.update(done - self._progress_bar.n)

    def _print_text(self, text: str, to_stderr: bool = False) -> None:
        if self._progress_bar is not None:
            self._progress_bar.clear()
        if text:
            click.echo(text, err=to_stderr or self._is_image_on_stdout)
        if self._progress_bar is not None:
            self._progress_bar.refresh()
