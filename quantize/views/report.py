"""The self-contained HTML report of a run. Its markup, style and script are in page/."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import resources
from itertools import takewhile
from pathlib import Path
from string import Template
from typing import Any

from quantize.errors import format_option, format_with_flags
from quantize.text import escape_unprintable

# Budgets for embedded images, before Base64 adds a third.
_MAX_TOTAL_IMAGE_BYTES = 12_000_000
_MAX_IMAGE_BYTES_PER_FILE = 1_500_000
_MIN_IMAGE_BYTES_PER_FILE = 600

_MAX_OPTION_VALUE_CHARACTERS = 120
# The fields of a record that are copied to its row unchanged.
_COPIED_FIELDS = (
    "status",
    "width",
    "height",
    "frames",
    "colors",
    "input_bytes",
    "output_bytes",
    "psnr",
    "score",
    "lossless",
)
_IMAGE_FIELDS = ("before", "after", "exact", "overview", "crop", "frame")


class Report:
    def __init__(
        self,
        input_paths: Sequence[Path],
        options: Mapping[str, Any] | None = None,
        previous_path: Path | None = None,
    ) -> None:
        """The rows of the report at `previous_path` are reused for outputs that are skipped."""
        self._flags = " ".join(
            argument
            for name, value in (options or {}).items()
            for argument in _format_arguments(name, value)
        )
        self._file_count = len(input_paths)
        self._total_input_bytes = sum(map(_get_file_size, input_paths))
        self._remaining_image_bytes = _MAX_TOTAL_IMAGE_BYTES
        self._rows: list[dict[str, Any]] = []
        self._previous_rows = _read_rows(previous_path) if previous_path else {}

    def compute_image_budget(self, input_path: Path) -> int:
        """Half of the total is divided equally, and half in proportion to the input sizes."""
        size_share = _get_file_size(input_path) / max(self._total_input_bytes, 1)
        budget = int(_MAX_TOTAL_IMAGE_BYTES * (1 / self._file_count + size_share) / 2)
        return min(max(budget, _MIN_IMAGE_BYTES_PER_FILE), _MAX_IMAGE_BYTES_PER_FILE)

    @staticmethod
    def is_report_file(path: Path) -> bool:
        with suppress(OSError), open(path, "rb") as file:
            return b"<title>quantize report</title>" in file.read(1000)
        return False

    def add_record(self, record: dict[str, Any], images: dict[str, Any] | None) -> None:
        """Add a row for `record`, an Outcome.as_dict(), with its `images` if they fit the budget.

        `images` is the result of build_report_images.
        """
        row = {key: record[key] for key in _COPIED_FIELDS if record[key] is not None}
        row["name"] = escape_unprintable(record["input"])
        errors = [record["error"].removeprefix(f"{record['input']}: ")] if record["error"] else []
        message = "; ".join(map(format_with_flags, errors + record["notes"]))
        row["message"] = _strip_directories(message)
        if record["output"]:
            row["output"] = escape_unprintable(os.path.basename(record["output"]))
        entries = record["palette"] or []
        rgba_digits = "".join(entry["hex"][1:].ljust(8, "f") for entry in entries)
        row["palette"] = _encode_base64(bytes.fromhex(rgba_digits))
        if any("name" in entry for entry in entries):
            row["names"] = [escape_unprintable(entry.get("name", "")) for entry in entries]
        if record["status"] == "skipped" and record["output"]:
            row["input_bytes"] = _get_file_size(record["input"])
            row["output_bytes"] = _get_file_size(record["output"])
            previous_row = self._find_previous_row(row)
            images = {key: previous_row.pop(key) for key in _IMAGE_FIELDS if key in previous_row}
            row = previous_row | row | {"palette": previous_row.get("palette", "")}
        if images:
            image_bytes = sum(len(url) * 3 // 4 for url in images.values() if isinstance(url, str))
            if image_bytes <= self._remaining_image_bytes:
                self._remaining_image_bytes -= image_bytes
                row |= images
        self._rows.append(row)

    def _find_previous_row(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the previous report's row for the same files, or an empty one."""
        parts = row["name"].split(os.sep)
        for start in range(len(parts)):  # Stored names have no common parent directory.
            candidate = self._previous_rows.get(os.sep.join(parts[start:]), {})
            if all(candidate.get(key) == row[key] for key in ("input_bytes", "output_bytes")):
                return dict(candidate)
        return {}

    def render_html(self) -> bytes:
        page_directory = resources.files("quantize.views") / "page"
        markup, style, script = (
            (page_directory / f"report.{extension}").read_text("utf-8")
            for extension in ("html", "css", "js")
        )
        # The common parent directory is uninformative, and may reveal the user's name.
        parents = zip(*(row["name"].split(os.sep)[:-1] for row in self._rows), strict=False)
        common_parents = takewhile(lambda names: len(set(names)) == 1, parents)
        prefix_length = sum(len(names[0]) + 1 for names in common_parents)
        rows = [{**row, "name": row["name"][prefix_length:]} for row in self._rows]
        data = json.dumps({"flags": self._flags, "rows": rows}, separators=(",", ":"))
        # Escaping "<" prevents a name from closing the script element.
        data = data.replace("<", "\\u003c")
        # The Content-Security-Policy allows only the script with this digest.
        digest = _encode_base64(hashlib.sha256(script.encode()).digest())
        html = Template(markup).substitute(style=style, script=script, data=data, digest=digest)
        return html.encode()


def _get_file_size(path: Path | str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _read_rows(path: Path) -> dict[str, dict[str, Any]]:
    """Return a report's rows by name. A missing or edited report has none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        data = path.read_bytes().partition(b'type="application/json">')[2].partition(b"<")[0]
        return {row["name"]: row for row in json.loads(data)["rows"]}
    return {}


def _strip_directories(text: str) -> str:
    """Reduce absolute paths in `text` to their base names, as they may reveal the user's name.

    Directory names may contain spaces. Unprintable characters are escaped.
    """
    return escape_unprintable(
        re.sub(r"(?<![\w./\\])(?:[A-Za-z]:)?[/\\](?:[^/\\:;]+[/\\])+", "", text)
    )


def _format_arguments(name: str, value: Any) -> list[str]:
    """Return the command-line arguments that set the option `name` to `value`."""
    flag = format_option(name).flag_text
    if name == "dither" and value is False:
        return ["--no-dither"]
    if value is None or value is False or name in ("output", "report"):
        return []
    if value is True:
        return [flag]
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return [argument for item in value for argument in _format_arguments(name, item)]
    if isinstance(value, float):
        text = f"{value:g}"
    elif isinstance(value, os.PathLike):
        text = os.fspath(value)
    else:
        text = str(value)
    return [flag, shlex.quote(_strip_directories(text)[:_MAX_OPTION_VALUE_CHARACTERS])]


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
