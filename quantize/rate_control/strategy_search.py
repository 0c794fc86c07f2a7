"""Searching one strategy: a root of its variable first, then its fine tuning."""

from __future__ import annotations

import math

from quantize.encoder import Candidate, Encoder
from quantize.engine import tuning
from quantize.model.params import FineTuning, Strategy
from quantize.policy.strategies import build_entropy_strategy
from quantize.rate_control.refinement import refine_toward_target
from quantize.rate_control.root_finding import find_root
from quantize.rate_control.sampling import build_sample
from quantize.rate_control.targets import SizeTarget
from quantize.rate_control.trials import MAX_MARGIN, TrialRunner

# An exact measure that contradicts an estimate also corrects later ones, so the search repeats.
_MAX_ROUND_COUNT = 3


def estimate_start(trials: TrialRunner) -> float:
    """Return a value of the search variable near the root, from a sample if the image is large."""
    sampled = build_sample(trials.encoder.context) if trials.strategy.uses_sample else None
    if sampled is None:
        return probe_start(trials)
    sample, sample_context = sampled
    target = trials.target.apply_to_sample(sample)
    sample_trials = TrialRunner(Encoder(sample_context, trials.encoder), target, trials.strategy)
    return find_coarse_root(sample_trials, probe_start(sample_trials))[0]


def probe_start(trials: TrialRunner) -> float:
    """Return the strategy's start, or a better one from its probe."""
    strategy = trials.strategy
    if strategy.probe is None:
        return strategy.start
    margin = trials.target.estimate_margin(trials.encoder.encode_image(strategy.probe))
    margin = min(margin, MAX_MARGIN) - strategy.probe_margin_loss
    return strategy.probe.color_count * math.exp(-margin / strategy.search_range.slope)


def find_coarse_root(trials: TrialRunner, start: float) -> tuple[float, float]:
    """Return a value of the search variable from which fine tuning can finish, and its margin."""
    strategy, tolerance = trials.strategy, trials.tolerance
    window, aim, exact_below = (0.0, tolerance), tolerance / 2, tolerance
    if strategy.fine_tuning is FineTuning.ENTROPY:
        window = (0, max(tuning.MAX_ENTROPY_MARGIN, tolerance))
    elif strategy.fine_tuning is FineTuning.REFINEMENT:
        aim, exact_below = _get_margin_before_refinement(trials), 0
        # With fewer trials a larger surplus is accepted, but refinement closes no larger deficit.
        low = aim - trials.target.refine_range
        window = (low, low + 2 * trials.target.refine_range / min(trials.iteration_scale, 1))
        aim = sum(window) / 2
    slope = trials.target.direction * strategy.search_range.slope
    return find_root(
        lambda value: trials.run_trial(strategy.build_params(value), exact_below),
        strategy.search_range._replace(slope=slope),
        start,
        window,
        trials.trial_count + strategy.extra_trial_count,
        aim,
    )


def finish_search(trials: TrialRunner, value: float, margin: float) -> Candidate:
    """From a coarse root, return the candidate that meets the target most narrowly.

    If none meets it, return the closest.
    """
    for remaining_count in reversed(range(_MAX_ROUND_COUNT)):
        if trials.strategy.fine_tuning is FineTuning.ENTROPY:
            _spend_margin_on_entropy(trials, value, margin)
        elif trials.strategy.fine_tuning is FineTuning.REFINEMENT:
            refine_toward_target(trials, value)
        passing = [candidate for estimate, candidate in trials.results if estimate >= 0]
        for candidate in passing:
            if trials.target.measure_margin(candidate) >= 0:
                return candidate
        is_at_bound = value in (trials.strategy.search_range.low, trials.strategy.search_range.high)
        if not passing and not is_at_bound and trials.strategy.fine_tuning is FineTuning.REFINEMENT:
            # The coarse root counted on a gain from refinement, which this image does not give.
            trials.strategy = trials.strategy._replace(fine_tuning=FineTuning.NONE)
        elif not passing:
            break
        if not remaining_count:
            break
        trials.results.clear()
        value, margin = find_coarse_root(trials, value)
    return trials.results[-1][1]


def get_expected_gain(strategy: Strategy) -> float:
    """Return how much the fine tuning of `strategy` lowers the rate-distortion cost."""
    return tuning.REFINE_SIZE_GAIN if strategy.fine_tuning is FineTuning.REFINEMENT else 0


def _get_margin_before_refinement(trials: TrialRunner) -> float:
    if isinstance(trials.target, SizeTarget):
        return -tuning.REFINE_SIZE_GAIN
    # Refinement gains no score on translucent pixels.
    if trials.encoder.context.analysis.has_translucency:
        return trials.target.refine_range / 2
    return -tuning.REFINE_QUALITY_GAIN


def _spend_margin_on_entropy(trials: TrialRunner, value: float, margin: float) -> None:
    """The palette size moves the score in steps, and entropy_lambda removes what is left of one."""
    tolerance = trials.tolerance
    if not tolerance < margin < MAX_MARGIN:
        return
    strategy = build_entropy_strategy(trials.strategy.build_params(value), margin - tolerance / 2)
    find_root(
        lambda entropy_lambda: trials.run_trial(strategy.build_params(entropy_lambda), tolerance),
        strategy.search_range,
        strategy.start,
        (0, tolerance),
        trials.trial_count // 2,
        known_margin=margin,
    )
