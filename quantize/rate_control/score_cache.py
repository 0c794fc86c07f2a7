"""Scoring the candidates of one image with as little work as possible."""

from __future__ import annotations

from quantize.arrays import Uint8Array
from quantize.color.pixels import Pixels
from quantize.encoder import Candidate
from quantize.engine.metrics.ssimulacra2 import Scorer
from quantize.model.raster import Frame, Raster
from quantize.parallel import map_in_batches

_INITIAL_SAMPLED_FRAMES = 2
_MAX_SAMPLED_FRAMES = 5

_FrameScore = tuple[float, int, float, Pixels]
"""The score, the frame index, the backdrop and the original's pixels."""


class ScoreCache:
    """An estimate scores only the frames and backdrops that had the lowest exact scores so far."""

    def __init__(self, original: Raster) -> None:
        self._original = original
        self._scorers: dict[int, Scorer] = {}
        self._samples: list[tuple[int, float]] = []
        """(frame index, backdrop), the latest first."""

    def estimate_score(self, candidate: Candidate) -> float:
        if not self._samples:
            self._add_initial_samples(candidate)
        return min(
            self._score_frame(candidate, self._scorers[frame_index], frame_index, backdrop)
            for frame_index, backdrop in self._samples
        )

    def compute_score(self, candidate: Candidate) -> float:
        """Return SSIMULACRA2; for an animation, the lowest score of any frame."""

        def score_frame(item: tuple[int, tuple[Frame, Uint8Array]]) -> _FrameScore:
            frame_index, ((pixels, _), indices) = item
            scorer = self._scorers.get(frame_index) or self._build_scorer(pixels, is_cached=False)
            score, backdrop = min(
                (self._score_frame(candidate, scorer, frame_index, backdrop, indices), backdrop)
                for backdrop in scorer.list_backdrops(candidate.remapped.table.colors)
            )
            return score, frame_index, backdrop, pixels

        scored_frame_count = len({frame_index for frame_index, _ in candidate.scores})
        if scored_frame_count == len(candidate.remapped.frames) > _MAX_SAMPLED_FRAMES:
            return min(candidate.scores.values())
        frames = zip(self._original.iter_frames(), candidate.remapped.frames, strict=True)
        frame_scores = map_in_batches(score_frame, enumerate(frames))
        score, frame_index, backdrop, pixels = min(frame_scores, key=lambda item: item[0])
        self._add_sample(frame_index, backdrop, pixels)
        return score

    def _build_scorer(self, pixels: Pixels, is_cached: bool) -> Scorer:
        return Scorer(pixels, is_cached, self._original.source.is_converted)

    def _add_initial_samples(self, candidate: Candidate) -> None:
        frame_count, colors = len(candidate.remapped.frames), candidate.remapped.table.colors
        steps = range(_INITIAL_SAMPLED_FRAMES)
        frame_indices = sorted({frame_count * step // len(steps) for step in steps})
        frames = self._original.iter_selected_frames(frame_indices)
        for frame_index, (pixels, _) in zip(frame_indices, frames, strict=True):
            self._add_sample(frame_index, Scorer(pixels).list_backdrops(colors)[0], pixels)

    def _add_sample(self, frame_index: int, backdrop: float, pixels: Pixels) -> None:
        others = [sample for sample in self._samples if sample[0] != frame_index]
        self._samples = [(frame_index, backdrop), *others][:_MAX_SAMPLED_FRAMES]
        self._scorers.setdefault(frame_index, self._build_scorer(pixels, is_cached=True))
        self._scorers = {index: self._scorers[index] for index, _ in self._samples}

    def _score_frame(
        self,
        candidate: Candidate,
        scorer: Scorer,
        frame_index: int,
        backdrop: float,
        indices: Uint8Array | None = None,
    ) -> float:
        if (frame_index, backdrop) not in candidate.scores:
            remapped = candidate.remapped
            indices = remapped.frames[frame_index] if indices is None else indices
            candidate.scores[frame_index, backdrop] = scorer.score_over_backdrop(
                backdrop, indices, remapped.table.colors
            )
        return candidate.scores[frame_index, backdrop]
