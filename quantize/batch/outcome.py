"""The result of processing one file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from quantize.api.palette import Palette
from quantize.errors import Message
from quantize.model.stats import Stats


@dataclass(frozen=True)
class Outcome:
    input: Path
    output: Path | None
    status: Literal["ok", "kept", "skipped", "failed"]
    """With "kept", the output is the original image. A copy has its metadata removed."""
    stats: Stats | None = None
    palette: Palette | None = None
    counts: tuple[int, ...] = ()
    """The number of pixels mapped to each palette entry."""
    error: str | None = None
    """One line that names the file and the cause."""
    notes: tuple[str, ...] = ()
    input_bytes: int | None = None
    output_bytes: int | None = None
    changed: bool = False
    """True if the output differs from the previous file; with `check`, if it would."""
    is_unsupported: bool = field(default=False, repr=False)
    """True if the input's contents caused the failure, and not the system or an output."""

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `--json` prints. Every key is always present."""
        from quantize.formats.palettes.document import VERSION, to_json_entry

        stats_fields = self.stats.as_dict() if self.stats else Stats.get_empty_dict()
        entries = None
        if self.palette is not None:
            entries = [
                to_json_entry(swatch)
                | dict(zip(("text", "contrast"), swatch.text_contrast, strict=True))
                for swatch in self.palette.swatches
            ]
            stats_fields["colors"] = len(entries)
            for entry, count in zip(entries, self.counts, strict=False):
                entry["pixels"] = count
        return {
            "version": VERSION,
            "input": str(self.input),
            "output": self.output and str(self.output),
            "status": self.status,
            "changed": self.changed,
            **stats_fields,
            "input_bytes": self.input_bytes,
            "output_bytes": self.output_bytes,
            "palette": entries,
            "error": self.error,
            "notes": list(self.notes),
        }


def make_skipped_outcome(input: Path, output: Path | None, reason: str) -> Outcome:
    return Outcome(input, output, "skipped", notes=(reason,))


def make_failed_outcome(input: Path, reason: object, is_unsupported: bool = False) -> Outcome:
    message = Message("{}", reason)
    if not message.startswith(f"{input}: "):
        message = Message("{}: {}", input, message)
    return Outcome(input, None, "failed", error=message, is_unsupported=is_unsupported)


class Run(NamedTuple):
    """A planned batch. Iterating over `outcomes` does the work, and yields in input order."""

    outcomes: Iterator[Outcome]
    file_count: int
