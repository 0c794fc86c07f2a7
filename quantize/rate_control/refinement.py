"""Meeting a target with refinement passes, by adjusting lambda after each pass."""

from __future__ import annotations

import math
from functools import cache

from quantize.engine import tuning
from quantize.model.params import EncodeParams
from quantize.policy.strategies import append_refine_pass
from quantize.rate_control.root_finding import find_root
from quantize.rate_control.trials import TrialRunner


def refine_toward_target(trials: TrialRunner, value: float) -> None:
    """Refine the diffusion at `value`. If the margin is negative or large, retry once."""
    strategy = trials.strategy
    low, high = trials.encoder.context.color_count_range
    if trials.target.direction < 0 and value > high:  # Beyond the largest palette, lambda falls.
        value = _limit_first_pass_size(trials, value)
    can_retry = low < min(value, high) and value < strategy.search_range.high
    is_retry_cheap = can_retry and trials.iteration_scale >= 1
    # For a size, stopping early would leave a surplus that is too small to cause a retry.
    stops_early = is_retry_cheap and trials.target.direction > 0
    min_lambda_scale = tuning.MIN_FIRST_LAMBDA_SCALE if stops_early else 0
    margin = _run_passes(trials, strategy.build_params(value), min_lambda_scale)
    if (can_retry and margin < 0) or (is_retry_cheap and margin > 3 * trials.tolerance):
        # The passes reached an end of their lambda's range, so the next ones aim inside it.
        aim = -math.copysign(trials.target.refine_range * tuning.RETRY_MARGIN_FRACTION, margin)
        value *= math.exp(trials.target.direction * (aim - margin) / strategy.search_range.slope)
        _run_passes(trials, strategy.build_params(min(value, strategy.search_range.high)))


def _limit_first_pass_size(trials: TrialRunner, value: float) -> float:
    """Return `value`, or a lower one if the first pass from `value` is far over the size."""
    strategy, max_excess = trials.strategy, tuning.MAX_FIRST_PASS_EXCESS

    @cache
    def run_first_pass(value: float) -> float:
        params = strategy.build_params(value)
        if params.dither is None:
            return 0
        moves_entries = _count_palette_passes(trials) > 0
        params = append_refine_pass(trials.encoder.context, params, 1, moves_entries)
        return _run_refined_trial(trials, params)

    if run_first_pass(value) >= -max_excess:
        return value
    slope = trials.target.direction * strategy.search_range.slope
    search_range = strategy.search_range._replace(slope=slope)
    window = -max_excess, trials.target.refine_range
    return find_root(run_first_pass, search_range, value, window, trials.trial_count)[0]


def _count_palette_passes(trials: TrialRunner) -> int:
    return round(tuning.PALETTE_PASS_COUNT * trials.iteration_scale - 0.25)


def _run_passes(trials: TrialRunner, params: EncodeParams, min_lambda_scale: float = 0) -> float:
    """Return the lowest margin that met the target, or else the highest.

    The passes stop if lambda's scale would fall below `min_lambda_scale`.
    """
    if params.dither is None:
        return 0
    palette_pass_count = _count_palette_passes(trials)
    lambda_scale, margin, margins = 1.0, math.nan, []
    for pass_index in range(palette_pass_count + tuning.MAX_INDEX_PASS_COUNT):
        moves_entries = pass_index < palette_pass_count
        params = append_refine_pass(trials.encoder.context, params, lambda_scale, moves_entries)
        previous_margin, margin = margin, _run_refined_trial(trials, params)
        margins.append(margin)
        if not moves_entries:
            index_pass_count = pass_index + 1 - palette_pass_count
            is_last = index_pass_count >= tuning.MAX_INDEX_PASS_COUNT * trials.iteration_scale
            if margin >= 0 and (margin <= trials.tolerance or is_last):
                break
            if margin * previous_margin < 0:
                margins += _bisect_last_pass(trials, params, previous_margin, margin)
                break
        needs_lower_lambda = margin < 0 < trials.target.direction
        is_exhausted = needs_lower_lambda and params.refine_passes[0].is_exhaustive
        min_progress = tuning.MIN_PASS_PROGRESS[is_exhausted] * abs(margin)
        if (is_exhausted or not moves_entries) and abs(margin - previous_margin) < min_progress:
            break
        # The first passes move the margin by themselves, so their lambda is corrected less.
        gain = tuning.LAMBDA_STEP_GAINS[pass_index >= palette_pass_count - 1]
        step = (margin - trials.tolerance / 2) / tuning.REFINE_LAMBDA_SLOPE * gain
        min_step, max_step = tuning.LOG_LAMBDA_STEP_RANGE
        lambda_scale *= math.exp(min(max(trials.target.direction * step, min_step), max_step))
        if lambda_scale < min_lambda_scale:
            break
    return min((margin for margin in margins if margin >= 0), default=max(margins))


def _run_refined_trial(trials: TrialRunner, params: EncodeParams) -> float:
    return trials.run_trial(params, 2 * trials.target.refine_range, supersedes=True)


def _bisect_last_pass(
    trials: TrialRunner, params: EncodeParams, margin_before: float, margin_after: float
) -> list[float]:
    """The last pass crossed the target, so apply it to only some rows. Return the new margins.

    The rows above the split come from whichever of the two states misses the target.
    """
    *earlier_passes, last_pass = params.refine_passes
    height = trials.encoder.context.original.height
    low_margin, high_margin = sorted((margin_before, margin_after))
    passing_row, failing_row = 0, height
    margins = []
    for _ in range(tuning.MAX_ROW_SPLIT_COUNT):
        if high_margin <= trials.tolerance or failing_row - passing_row < 2:
            break
        fraction = (high_margin - trials.tolerance / 2) / (high_margin - low_margin)
        row = round(passing_row + fraction * (failing_row - passing_row))
        row = min(max(row, passing_row + 1), failing_row - 1)
        partial_pass = last_pass._replace(row_range=(0, row) if margin_after < 0 else (row, height))
        partial_params = params._replace(refine_passes=(*earlier_passes, partial_pass))
        margins.append(_run_refined_trial(trials, partial_params))
        if margins[-1] >= 0:
            passing_row, high_margin = row, margins[-1]
        else:
            failing_row, low_margin = row, margins[-1]
    return margins
