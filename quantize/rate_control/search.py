"""Running the strategies that suit an image, and taking the best file that meets the target."""

from __future__ import annotations

import math

from quantize.context import EncodeJob, build_context
from quantize.encoder import Candidate, Encoder
from quantize.engine import tuning
from quantize.model.params import EncodeParams
from quantize.model.raster import Raster
from quantize.model.settings import Target
from quantize.policy.params import choose_params
from quantize.policy.strategies import StrategyList, apply_limits, choose_limits, list_strategies
from quantize.rate_control.dimensions import choose_dimensions
from quantize.rate_control.limits import LimitCheck
from quantize.rate_control.strategy_search import (
    estimate_start,
    find_coarse_root,
    finish_search,
    get_expected_gain,
)
from quantize.rate_control.target_errors import (
    check_quality_target,
    check_size_target,
    is_degraded_by_size,
)
from quantize.rate_control.targets import QualityTarget, SearchTarget, SizeTarget, compute_rd_cost
from quantize.rate_control.trials import TrialRunner


def search_target(original: Raster, job: EncodeJob, target: Target) -> tuple[Candidate, float]:
    """Return the best candidate and its score, or raise TargetError.

    With both a quality and a size, the smallest file of that quality must fit the size. Limits on
    local artifacts are dropped before a target is refused.
    """
    is_size_searched = job.settings.input.is_size_searched(original)
    if is_size_searched:
        encoder = choose_dimensions(
            original, job, target, job.settings.input.max_pixels // job.settings.scale**2
        )
    else:
        encoder = Encoder(build_context(original, job))
    best, score = _search_image(encoder, target)
    if target.quality is not None:
        if best.params.limits and target.max_size is not None and len(best.file) > target.max_size:
            best, score = _search_image(encoder, target, uses_limits=False)
        check_quality_target(best, score, target)
        return best, score
    if is_size_searched and is_degraded_by_size(best.context, score):
        max_pixels = best.context.original.pixel_count // 2  # The estimated size was too low.
        best, score = _search_image(choose_dimensions(original, job, target, max_pixels), target)
    check_size_target(best, score, target)
    return best, score


def _search_image(
    encoder: Encoder, target: Target, uses_limits: bool = True
) -> tuple[Candidate, float]:
    context = encoder.context
    limits = choose_limits(context, target) if uses_limits else None
    limit_check = LimitCheck(encoder, limits) if limits else None
    search_target: SearchTarget
    if target.quality is None:
        search_target = SizeTarget(target.max_size or 0, context.original, limit_check)
    else:
        search_target = QualityTarget(target.quality, context.original, limit_check)
    candidates = _collect_candidates(encoder, search_target, target)
    passing = _select_passing(candidates, search_target)
    if len(passing) > 1:
        best = min(passing, key=search_target.rank_candidate)
    else:
        best = passing[0] if passing else max(candidates, key=search_target.measure_closeness)
    return best, search_target.scores.compute_score(best)


def _collect_candidates(
    encoder: Encoder, search_target: SearchTarget, target: Target
) -> list[Candidate]:
    context, candidates = encoder.context, []
    histogram_size = len(context.analysis.histogram.colors)
    if not context.fixed_table and histogram_size <= context.max_color_count:
        candidates.append(encoder.encode_image(EncodeParams(context.max_color_count)))
        # No candidate scores higher than an exact one. For a quality under 100, one may be smaller.
        if target.quality in (None, 100) and search_target.is_met(candidates[0]):
            return candidates
    strategies = list_strategies(context, target)
    if search_target.limits:
        limited = apply_limits(strategies, search_target.limits.limits, target)
        candidates += _run_strategies(encoder, search_target, limited, candidates)
    if search_target.needs_search_without_limits(_select_passing(candidates, search_target)):
        candidates += _run_strategies(encoder, search_target, strategies, candidates)
    passing, limits = _select_passing(candidates, search_target), search_target.limits
    if all(limits and limits.measure_excess(candidate) > 1 for candidate in passing):
        # The same job without a target must not meet it better, or come closer to its limits.
        params = choose_params(context)
        if not any(encoder.is_same_encoding(params, other.params) for other in candidates):
            candidates.append(encoder.encode_image(params))
        if limited_params := [other.params for other in passing if other.params.limits]:
            candidates += _approach_limits(encoder, search_target, limited_params[-1])
    return candidates


def _approach_limits(
    encoder: Encoder, target: SearchTarget, params: EncodeParams
) -> list[Candidate]:
    """Return the smallest fit that meets `target`, if it leaves more entries for the limits."""
    for fraction in tuning.RESERVING_FIT_FRACTIONS:
        color_count = round(fraction * encoder.context.max_color_count)
        if encoder.context.color_count_range[0] <= color_count < params.color_count:
            candidate = encoder.encode_image(params._replace(color_count=color_count))
            if target.is_met(candidate):
                return [candidate]
    return []


def _run_strategies(
    encoder: Encoder, target: SearchTarget, strategies: StrategyList, exact: list[Candidate]
) -> list[Candidate]:
    """Return the final candidate of each strategy that was worth finishing."""
    candidates: list[Candidate] = []
    has_multiple_strategies = len(strategies.primary) > 1
    context, value, best_cost = encoder.context, None, math.inf
    for strategy in (*strategies.primary, *strategies.fallback):
        if strategy in strategies.fallback and _select_passing(exact + candidates, target):
            break
        trials = TrialRunner(encoder, target, strategy)
        if strategy in strategies.fallback and target.direction > 0 and context.analysis.is_artwork:
            value = strategy.search_range.high  # One trial then shows a quality to be out of reach.
        value, margin = find_coarse_root(trials, value or estimate_start(trials))
        if has_multiple_strategies:
            cost = compute_rd_cost(trials.get_closest_candidate(), target.scores)
            if cost - get_expected_gain(strategy) > best_cost + tuning.PRUNE_THRESHOLD:
                continue
        candidates.append(finish_search(trials, value, margin))
        if has_multiple_strategies and target.measure_margin(candidates[-1]) >= 0:
            best_cost = min(best_cost, compute_rd_cost(candidates[-1], target.scores))
    return candidates


def _select_passing(candidates: list[Candidate], target: SearchTarget) -> list[Candidate]:
    return [candidate for candidate in candidates if target.is_met(candidate)]
