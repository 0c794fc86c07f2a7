"""The parameters that decide an encoded result, and the strategies that a search varies."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from quantize.model.methods import RateModel


class Artifacts(NamedTuple):
    """The local errors of a result, or limits on them."""

    solid_error: float
    """The largest CIEDE2000 between the color of a line or fill and its mean in the result."""
    edge_error: float
    """The RMS error, in levels, of the anti-aliased pixels at the edges of solid areas."""
    banding_step: float
    """The height, in levels, of the false contours in smooth gradients."""


class DitherParams(NamedTuple):
    method: str
    space: str
    """The space in which colors mix: a key of SPACES or of MIXING_SPACES."""
    strength: tuple[float, ...]
    """The fraction of the error that is diffused, for three color axes and alpha."""
    is_clamped: bool
    """Whether the diffused error is limited to what mixing two entries can cancel."""
    rate_model: RateModel | None = None
    """If set, each pixel minimizes squared error + lambda * bits under this model."""
    rd_lambda: float = 0
    """Lambda, relative to BASE_LAMBDA times the palette's mean squared error."""
    is_refined: bool = False
    """Whether refinement is expected to follow, which hides the seams of a faster diffusion."""
    is_local: bool = False
    """Whether only the cells with the most error are dithered and refined. Only for a still."""


class LzwParams(NamedTuple):
    """Each pixel of a GIF minimizes its weighted squared error plus the cost of the codes."""

    code_cost: float
    """The squared error that one LZW code is worth, in a smooth area that is shown once."""
    space: str
    strength: float
    """Scales the error that is diffused."""
    mask_power: float
    max_strip_length: int
    """The pixels that share a dictionary. More of them take fewer bytes, and more time."""
    chroma_weight: float = 1
    min_density: float = 0
    """Frames are scanned if this fraction of their changed rectangle is changed detail."""


class DistortionWeights(NamedTuple):
    """Distortion is e . (direct * e + blur(e)), where e is the error times the texture mask."""

    direct: tuple[float, float, float, float]
    """The weight of the unblurred error, for three color axes and alpha."""
    mask_power: float


class RefinePass(NamedTuple):
    distortion: DistortionWeights
    lambda_ratio: float
    """Lambda, relative to that of the diffusion. With 0, bits are not counted."""
    moves_entries: bool
    is_exhaustive: bool
    """Whether each pixel tries every entry, and not only those of its neighbors."""
    row_range: tuple[int, int] | None = None
    """If set, the other rows keep the indices that they had before this pass."""


class EncodeParams(NamedTuple):
    """Everything that decides the result for one image, format and set of options."""

    color_count: int
    is_widened: bool = False
    """Whether the outer entries are moved outward, so that dithering can mix more colors."""
    dither: DitherParams | None = None
    """With None, each pixel takes its nearest entry."""
    entropy_lambda: float = 0
    """Without dithering, the price of a bit, relative to the palette's mean squared error."""
    denoise_threshold: float = 0
    """The change, in levels summed over the channels, under which a pixel is not redrawn."""
    lzw: LzwParams | None = None
    """If set, it chooses the indices, in place of the three fields above."""
    refine_passes: tuple[RefinePass, ...] = ()
    limits: Artifacts | None = None
    """If set, entries are added to the `color_count` fitted ones until these limits are met."""


class SearchRange(NamedTuple):
    low: float
    high: float
    slope: float
    """The expected derivative of the log margin with respect to the log of the variable."""
    is_integer: bool = False

    def clamp_value(self, value: float) -> float:
        return min(max(round(value) if self.is_integer else value, self.low), self.high)


class FineTuning(Enum):
    """What closes the gap to a target after the search variable is near it."""

    NONE = "nothing"
    ENTROPY = "a second search, over entropy_lambda"
    REFINEMENT = "refinement passes, whose lambda is adjusted after each"


class Strategy(NamedTuple):
    """A family of EncodeParams with one search variable, in which larger looks better."""

    build_params: Callable[[float], EncodeParams]
    search_range: SearchRange
    """Its slope is that of a quality's margin. A size's margin has the opposite sign."""
    start: float
    """The value that a typical image needs."""
    fine_tuning: FineTuning = FineTuning.NONE
    tolerance_factor: float = 1
    """Scales the margin that is accepted without another trial."""
    extra_trial_count: int = 0
    uses_sample: bool = True
    """Whether a large image is first searched on a sample."""
    probe: EncodeParams | None = None
    """Cheaper parameters whose margin, less `probe_margin_loss`, predicts a better `start`."""
    probe_margin_loss: float = 0
