"""Root finding for a noisy, expensive function that is nearly linear in the log of its variable.

It takes secant steps until the root is bracketed, and then steps of regula falsi.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from quantize.engine import tuning
from quantize.model.params import SearchRange

# The measured slope replaces the expected one only within these factors, since it is noisy.
_MIN_SLOPE_FACTOR = 0.4
_MAX_SLOPE_FACTOR = 2.5
# A step covers at least this fraction of the bracket, and at least this fraction of the value.
_MIN_BRACKET_FRACTION = 0.1
_MIN_RELATIVE_STEP = 0.01
# A step that ends within this fraction of its length from the upper bound goes to the bound, where
# one trial tells whether there is a root.
_BOUND_STEP_FRACTION = 0.4
# Keeps exp() finite.
_MAX_LOG_STEP = 20


def find_root(
    measure_margin: Callable[[float], float],
    search_range: SearchRange,
    start: float,
    window: tuple[float, float],
    trial_count: int,
    aim: float | None = None,
    known_margin: float = math.inf,
) -> tuple[float, float]:
    """Return a value and its margin: in `window`, else the nearest above it, else the highest.

    The search aims at `aim`, by default the middle of `window`. It exceeds `trial_count` while no
    margin has reached the window, unless the caller has a `known_margin` that does.
    """
    margins: dict[float, float] = {}
    aim = sum(window) / 2 if aim is None else aim
    slope, value = search_range.slope, start
    min_step = int(search_range.is_integer)
    while (value := search_range.clamp_value(value)) not in margins:
        previous = next(reversed(margins), None)
        margins[value] = measure_margin(value)
        if _is_converged([known_margin, *margins.values()], window, len(margins) - trial_count):
            break
        error = margins[value] - aim
        if opposite := [other for other in margins if (margins[other] - aim) * error < 0]:
            other = min(opposite, key=lambda other: abs(math.log(other / value)))
            fraction = error / (margins[value] - margins[other])
            fraction = min(max(fraction, _MIN_BRACKET_FRACTION), 1 - _MIN_BRACKET_FRACTION)
            if previous is not None and (margins[previous] - aim) * error > 0:
                fraction = max(fraction, 0.5)  # Regula falsi is slow if one end never moves.
            low, high = sorted((value, other))
            value = min(max(value * (other / value) ** fraction, low + min_step), high - min_step)
            continue
        if previous is not None:
            measured_slope = (margins[value] - margins[previous]) / math.log(value / previous)
            slope *= min(max(measured_slope / slope, _MIN_SLOPE_FACTOR), _MAX_SLOPE_FACTOR)
        step = value * math.expm1(min(max(-error / slope, -_MAX_LOG_STEP), _MAX_LOG_STEP))
        value += math.copysign(max(abs(step), min_step, _MIN_RELATIVE_STEP * value), step)
        if step > 0 and search_range.high - value < _BOUND_STEP_FRACTION * step:
            value = search_range.high
    passing = [item for item in margins.items() if item[1] >= window[0]]
    if passing:
        return min(passing, key=lambda item: item[1])
    return max(margins.items(), key=lambda item: item[1])


def _is_converged(margins: list[float], window: tuple[float, float], overrun_count: int) -> bool:
    """`overrun_count` is the number of trials made, less the number allowed."""
    surplus = min((margin for margin in margins if margin >= window[0]), default=math.inf)
    surplus -= window[1]
    if overrun_count >= tuning.MAX_EXTRA_TRIAL_COUNT:
        return surplus < math.inf
    return surplus <= (tuning.MAX_FINAL_SURPLUS if overrun_count >= 0 else 0)
