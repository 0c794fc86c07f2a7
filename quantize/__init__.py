"""Reduce images to a few colors, and extract their palettes."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quantize.api.functions import compare, extract_palette, quantize
    from quantize.api.palette import Palette
    from quantize.api.result import Quantized
    from quantize.batch.files import quantize_files
    from quantize.batch.outcome import Outcome
    from quantize.errors import (
        InputError,
        OptionError,
        OutputError,
        QuantizeError,
        QuantizeWarning,
        TargetError,
    )
    from quantize.model.stats import Stats

__version__ = "0.3.0"

__all__ = [
    "InputError",
    "OptionError",
    "Outcome",
    "OutputError",
    "Palette",
    "QuantizeError",
    "QuantizeWarning",
    "Quantized",
    "Stats",
    "TargetError",
    "compare",
    "extract_palette",
    "quantize",
    "quantize_files",
]

_EXPORTING_MODULES = (
    "errors",
    "model.stats",
    "api.palette",
    "api.functions",
    "api.result",
    "batch.outcome",
    "batch.files",
)

if not TYPE_CHECKING:
    # Import lazily, so that the command can configure its process before numpy is imported.
    def __getattr__(name: str) -> object:
        if name == "kmeans":
            return importlib.import_module("quantize.kmeans")
        if name in __all__:
            for module_name in _EXPORTING_MODULES:
                module = importlib.import_module(f"quantize.{module_name}")
                if value := getattr(module, name, None):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'quantize' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "kmeans"]
