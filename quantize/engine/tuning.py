"""Every parameter that was tuned by eye or by score. Constants elsewhere are about speed or memory.

A distance is in the perceptual space, where black to white is 255. A level is one step of an 8-bit
channel. A margin is the logarithmic distance from a target (see rate_control/targets.py).
CONTRIBUTING.md says how to tune them again.
"""

from __future__ import annotations

from typing import NamedTuple

from quantize.model.params import Artifacts, DistortionWeights


class ByContent(NamedTuple):
    """A value for photos and one for flat artwork. ImageAnalysis interpolates between them."""

    photo: float
    artwork: float


# ---- Analysis

# The flat fractions at which a ByContent takes its two values.
FLAT_FRACTION_RANGE = ByContent(0.2, 0.8)
# An image with a lower flat fraction than this is a photo.
MAX_PHOTO_FLAT_FRACTION = 0.15
# An image with a higher flat fraction than this is artwork.
MIN_ARTWORK_FLAT_FRACTION = 0.45
# In artwork with grain, this many colors
COMMON_COLOR_COUNT = 32
# cover at least this fraction of the visible pixels. No photo does.
MIN_COMMON_FRACTION = 0.75
# An image with a lower fraction of isolated pixels than this is smooth.
SMOOTH_ISOLATED_FRACTION = 0.09

# ---- Palette fitting

# Bins that k-means gets at any palette size. Artwork needs more to keep similar fills apart.
BASE_BIN_COUNT = ByContent(500, 2000)
# The weight of an isolated pixel: an edge or noise masks its error.
ISOLATED_WEIGHT = ByContent(0.2, 0.1)
# Where isolated pixels are a lower fraction than this, they are dust, and weigh less still.
NOISE_ISOLATED_FRACTION = 0.002
# A region of color space with n times the pixels weighs n ** (1 - discount) times as much, so that
# one large area does not take every entry.
DENSITY_DISCOUNT = ByContent(0.03, 0.25)
# The approximate number of those regions.
DENSITY_REGION_COUNT = 80
# The distance added between alpha 254 and 255, so that few clusters mix the two.
OPAQUE_GAP = 6
# An entry is made opaque if this fraction of its cluster is.
OPAQUE_CLUSTER_FRACTION = 0.25
# The weight of the chroma axes in a smooth image, where steps of lightness show as bands.
SMOOTH_CHROMA_WEIGHT = 0.6
# The palette sizes at which that applies.
BANDING_COLOR_COUNTS = range(10, 33)
# In a shared palette, an image with n times the pixels weighs n ** exponent times as much.
SHARED_WEIGHT_EXPONENT = 0.15
# Widening simulates this many steps of dithering for each color,
WIDENING_DITHER_STEPS = 4
# in which this fraction of the error is carried to the next step.
WIDENING_STRENGTH = 0.8
# Each entry then moves by this fraction of its mean remaining error.
WIDENING_STEP = 0.5

# ---- Fills and anchor colors

# A fill has at least this fraction of the pixels,
MIN_FILL_FRACTION = 0.0003
# and at least this many pixels.
MIN_FILL_PIXELS = 8
# Unlike a band of a gradient, it has this fraction of all the pixels with a similar color,
FILL_DOMINANCE = 0.6
# which differs by at most this many levels.
FILL_NEIGHBORHOOD_LEVELS = 2
# A fill is an anchor from the start if it has this fraction of the image,
LARGE_FILL_FRACTION = 0.005
# and this fraction of the pixels that an average entry serves.
LARGE_FILL_PER_ENTRY = 0.15
# A center moves onto a fill that has this fraction of its cluster's pixels.
FILL_CLUSTER_FRACTION = 0.3
# At most this fraction of the entries are anchors.
MAX_ANCHOR_FRACTION = 0.75
# What an anchor takes of a budget equal to the palette size: for a fill, a hue and an accent.
ANCHOR_COSTS = (ByContent(0, 0), ByContent(4.5, 4), ByContent(8, 12))
# The same with dithering, which mixes most of a photo's hues from other entries.
DITHERED_ANCHOR_COSTS = (ByContent(0, 0), ByContent(12, 4), ByContent(8, 12))
# Fewer pixels than this, not counting isolated ones, may be noise.
MIN_ANCHOR_PIXELS = 24
# An accent is at least this distance from every entry,
ACCENT_DISTANCE = 36
# and this many times the RMS distance, so that it stands out from the error of a small palette.
ACCENT_CONTRAST = 7
# The distance from its seed within which colors share one anchor.
ACCENT_RADIUS = 24
# A region's hue has changed if its CIELAB (a, b) differs from its entry's by more than
# HUE_ERROR_TOLERANCE * (chroma + HUE_ERROR_CHROMA_OFFSET).
HUE_ERROR_TOLERANCE = 0.45
HUE_ERROR_CHROMA_OFFSET = 18
# A vivid hue with this fraction of the pixels needs a vivid entry, even if its hue is unchanged.
LARGE_HUE_FRACTION = 0.0007
# That entry is a mean with this CIELAB chroma,
HUE_ANCHOR_CHROMA = 40
# of colors with at least this chroma.
MIN_HUE_MEMBER_CHROMA = 24
# The CIELAB chroma from which a pixel is vivid.
VIVID_PIXEL_CHROMA = 45
# The CIELAB chroma from which an entry can represent a vivid pixel,
VIVID_ENTRY_CHROMA = 37
# if their hues differ by at most this many degrees.
VIVID_HUE_TOLERANCE = 23

# ---- Limits on local artifacts

# The limits at a quality of 80, which also apply to a size. They scale by sqrt((100 - Q) / 20).
LIMITS_AT_80 = Artifacts(solid_error=4, edge_error=10, banding_step=3)
# For a size, meeting them is worth this many points of score,
LIMITS_BONUS = 20
# and from this score no result is sought without them.
MIN_LIMITED_SIZE_SCORE = 75
# An entry may be moved to lower the edge error if this fraction of its pixels are edge pixels.
FREE_EDGE_FRACTION = 0.25
# If a full palette breaks a limit, these fractions of it are fitted, and the rest is added.
RESERVING_FIT_FRACTIONS = (0.75, 0.9)

# ---- Dithering

# The fraction of the error that is diffused: lightness, two chroma axes, alpha. Between close
# entries, diffusing less gives less noise and smaller files, with no visible change of tone.
DIFFUSION_STRENGTH = (0.8, 0.5, 0.5, 0.7)
# The same before refinement, which corrects the tones. Diffused error costs bytes.
DIFFUSION_STRENGTH_BEFORE_REFINING = (0.4, 0.3, 0.3, 0.4)
# The same for a coarse fitted palette. It spans few hues, so full strength adds dots of wrong ones.
DIFFUSION_STRENGTH_FEW_FITTED = (1, 0.8, 0.8, 0.8)
# For a quality, artwork is dithered only in the cells that hold this fraction of its error.
DITHERED_ERROR_FRACTION = 0.95
# A palette is coarse, and mixes in encoded values, if it has at most this many visible entries,
COARSE_COLOR_COUNT = 8
# or if it is fixed and the median distance between neighboring entries exceeds this.
COARSE_SPACING = 34
# With a coarse palette, the diffused error is limited to this many times the largest error of a
# color midway between two entries.
ERROR_CLAMP_FACTOR = 1.5

# ---- Rate and distortion

# The unit of a relative lambda, as a fraction of the palette's mean squared error.
BASE_LAMBDA = 0.7
# The relative lambda of plain dithering. It saves 10% of a photo's bytes for 0.25 points.
MILD_LAMBDA = 0.06
# The number of entries from which that saves anything.
MILD_MIN_COLOR_COUNT = 48
# An index that differs by d from the Paeth prediction costs slope * log2(1 + d) bits,
BITS_SLOPE = 1.5
# and at most this many bits.
MAX_INDEX_BITS = 6
# The bits for ending a run.
RUN_BITS = 1.4
# The bits for differing from the pixel above or below. Without them, runs show as scan lines.
VERTICAL_BITS = 0.8
# The factor on the lambda of diffusion in a smooth area. Texture raises it by mask ** -2.
SMOOTH_LAMBDA_FACTOR = 1.35
# Lambda varies at random by a factor of up to exp(jitter), which breaks streaks into grain.
LAMBDA_JITTER = 0.7
# The texture mask is (1 + min(variance, MASK_CAP) / MASK_VARIANCE) ** -power, in levels squared.
MASK_VARIANCE = 30
# Without the cap, sharp edges become ragged.
MASK_CAP = 200
# The sigma, in pixels, of the window in which that variance is measured.
MASK_SIGMA = 3

# ---- Refinement

# Distortion when bits are counted.
TARGET_DISTORTION = DistortionWeights((0.3, 0.15, 0.15, 0.3), 0.35)
# Distortion when they are not: chroma may then be as noisy as an exact average needs.
MANY_COLORS_DISTORTION = DistortionWeights((0.4, 0.03, 0.03, 0.3), 0.5)
# The same for a small palette, whose dithering is judged from a greater distance,
FEW_COLORS_DISTORTION = DistortionWeights((0.3, 0.02, 0.02, 0.3), 0.5)
# which is one with fewer entries than this.
FEW_COLORS_LIMIT = 48
# The sigma, in pixels, of the blur in the distortion.
DISTORTION_BLUR_SIGMA = 1.6
# The pixels of a lattice change together, so each one's effect on the blur is scaled by this.
LATTICE_COUPLING = 1.05
# The step of an entry along its gradient, relative to a Newton step.
PALETTE_STEP = 1.2
# The passes of `dither` with `effort` max.
MAX_EFFORT_PASS_COUNT = 8

# ---- Rate control: tolerances

# Trials for one root at the normal effort.
TRIAL_COUNT = 4
# Up to this many more are made while the surplus margin
MAX_EXTRA_TRIAL_COUNT = 3
# exceeds this, since stopping there would cost many bytes.
MAX_FINAL_SURPLUS = 0.04
# The surplus margin that is accepted for a size.
SIZE_MARGIN_TOLERANCE = 0.025
# The surplus margin that is accepted for a quality,
QUALITY_MARGIN_TOLERANCE = 0.015
# but no more than this many points of score.
SCORE_TOLERANCE = 0.5
# Above this many pixels a dithered trial takes seconds,
SLOW_TRIAL_PIXELS = 3_000_000
# where each further frame adds the time of this many pixels.
FRAME_OVERHEAD_PIXELS = 30_000
# The effort's iteration scale is then multiplied by these: for a still, and for an animation.
SLOW_TRIAL_ITERATION_SCALES = (0.45, 0.2)
# A strategy whose rate-distortion cost exceeds the best by this much is not finished.
PRUNE_THRESHOLD = 0.03
# A size is rejected when score < MIN_SCORE and score < baseline_score - MAX_SCORE_LOSS.
MIN_SCORE = 30
MAX_SCORE_LOSS = 15

# ---- Rate control: models of a typical image

# File size is proportional to (100 - score) ** -exponent.
SIZE_PER_ERROR_EXPONENT = 0.8
# The final file size over the size at the faster compression level.
TYPICAL_SIZE_RATIO = 0.97
# The palette size that scores 80 without dithering.
COLOR_COUNT_AT_80 = ByContent(110, 27)
# The same for an image with translucency: an icon, or a window with a shadow.
TRANSLUCENT_COLOR_COUNT_AT_80 = 60
# A photo with this many entries
TYPICAL_COLOR_COUNT = 150
# takes this many bits a pixel.
TYPICAL_BITS_PER_PIXEL = 1.4
# The derivative of a quality's margin with respect to the log of the palette size: for a photo,
DITHER_SLOPE = 0.55
# for artwork without dithering,
NEAREST_SLOPE = 0.95
# and with respect to the log of the video strategy's variable.
VIDEO_SLOPE = 0.4

# ---- Rate control: the nearest-entry strategy

# The factors on the tolerance: for a small image, and for a larger one, whose trials are slow.
# A point of surplus score costs 1% of a screenshot's bytes.
NEAREST_TOLERANCE_FACTORS = (1, 14)
# The largest surplus margin that the penalty on rare entries is used to spend.
MAX_ENTROPY_MARGIN = 0.14
# The bounds of entropy_lambda.
ENTROPY_LAMBDA_RANGE = (0.02, 30)
# The entropy_lambda that spends one unit of margin.
ENTROPY_LAMBDA_PER_MARGIN = 14
# The derivative of the margin with respect to the log of entropy_lambda.
ENTROPY_LAMBDA_SLOPE = -0.1

# ---- Rate control: the dithering strategies

# The factor on the tolerance for an image with limits, where a trial also measures those.
LIMITED_TOLERANCE_FACTOR = 3
# The relative lambda of the diffusion.
SEARCH_LAMBDA = ByContent(1.2, 0.2)
# The factor on that in an image with translucency, such as an icon.
TRANSLUCENT_LAMBDA_FACTOR = 0.6
# The bounds of that lambda, where the palette size has reached the end of its range.
RD_LAMBDA_RANGE = (0.03, 100)
# Multiplying lambda by k costs as much margin as dividing the palette size by k ** exponent.
LAMBDA_EXPONENT = 0.6
# The palette size of the undithered trial that predicts the start of a quality search.
PROBE_COLOR_COUNT = 64
# The margin that diffusion loses against that trial, for each unit of relative lambda: in an
# opaque image, and in one with translucency.
DIFFUSION_MARGIN_LOSSES = (0.4, 0.17)
# The PNG palette size above which the run model never beats the Paeth model on a photo or an icon.
MAX_RUN_MODEL_COLOR_COUNT = 24
# The margin that refinement gains on a size,
REFINE_SIZE_GAIN = 0.12
# and on a quality.
REFINE_QUALITY_GAIN = 0.08
# The margin that the lambda of refinement can add or remove besides: on a size,
REFINE_SIZE_RANGE = 0.055
# and on a quality.
REFINE_QUALITY_RANGE = 0.09
# The lambda of the first pass over that of the diffusion.
REFINE_LAMBDA_RATIO = 0.24
# The absolute derivative of the margin with respect to the log of a pass's lambda.
REFINE_LAMBDA_SLOPE = 0.07
# The factors on the resulting step of log lambda: after an early pass, and after a later one.
LAMBDA_STEP_GAINS = (0.3, 1.3)
# The bounds of that step.
LOG_LAMBDA_STEP_RANGE = (-2.2, 1.1)
# A retry's initial margin, as a fraction of the range. Its sign is opposite to the first attempt's.
RETRY_MARGIN_FRACTION = 0.3
# Below this lambda scale, refinement costs more bytes for each point of score than a retry from a
# higher value of the search variable.
MIN_FIRST_LAMBDA_SCALE = 0.45
# At a low lambda, refinement adds bytes. If its first pass exceeds a size by this margin, passes
# from a lower value of the search variable score higher than passes with a higher lambda.
MAX_FIRST_PASS_EXCESS = 0.15
# Under this fraction of its usual lambda, a pass is after the best look, and tries every entry.
MAX_EXHAUSTIVE_LAMBDA = 0.2
# The passes that also move the entries, at the normal effort.
PALETTE_PASS_COUNT = 2
# The most passes after those. Once the target is met, the iteration scale applies to this.
MAX_INDEX_PASS_COUNT = 5
# Passes stop when one changes the margin by less than this fraction of what is left: while
# lambda can still be lowered, and after that, when each pass gains under half of the previous one.
MIN_PASS_PROGRESS = (0.1, 0.5)
# The most trials that apply the last pass to only some rows.
MAX_ROW_SPLIT_COUNT = 4

# ---- Rate control: samples of an animation

# The consecutive frames in a run.
SAMPLE_RUN_LENGTH = ByContent(5, 3)
# The fewest runs. A screen recording has most of its bytes in a few frames.
MIN_SAMPLE_RUN_COUNT = ByContent(4, 40)
# A sample has at least the first fraction of the frames, and is not used beyond the second.
SAMPLE_FRACTIONS = (0.08, 0.2)

# ---- Rate control: dimensions

# The score that `resize` auto aims at.
AUTO_SCORE = ByContent(58, 70)
# The lowest frame rate that it chooses.
AUTO_FPS = ByContent(12, 10)
# The bits a pixel with which its search starts: for a still, and for an animation.
AUTO_BITS_PER_PIXEL = (ByContent(1.5, 1.5), ByContent(1.2, 0.05))
# File size is proportional to side ** exponent: a smaller image has more detail in each pixel.
SIDE_EXPONENT = 1.75
# The margins at which the search stops: for a size alone, and with a quality.
AUTO_MARGIN_WINDOWS = ((-0.12, 0.12), (0.15, 0.35))
# A size is refused with no search if the margin at the smallest dimensions is under this.
MIN_AUTO_MARGIN = -1
# Its trials.
AUTO_TRIAL_COUNT = 3
# The largest surplus margin of a trial that is converted to a saving in bytes.
MAX_EXTRAPOLATED_MARGIN = 0.5

# ---- GIF: rate-distortion LZW

# The squared error that a code is worth in a video with no target,
CODE_COST = ByContent(30, 30)
# and in one whose dimensions are chosen for a size.
AUTO_CODE_COST = ByContent(110, 30)
# The bounds of that in a search.
CODE_COST_RANGE = (1, 5000)
# The derivative of a margin with respect to the log of its inverse.
CODE_COST_SLOPE = ByContent(0.36, 0.21)
# In a search, the palette size at CODE_COST, which is proportional to the cost ** -0.5.
LZW_COLOR_COUNT = ByContent(530, 64)
# It is at most this many times the square root of the pixel count, as entries take bytes too.
LZW_COLORS_PER_SIDE = 0.25
# The score that a typical image gets with both.
LZW_SCORE = ByContent(75, 82)
# The factors on the tolerance: for an image, for a short video, and for a long one.
LZW_TOLERANCE_FACTORS = (2, 3, 5)
# A strip has this many times the square root of the pixels of a frame, or of all frames if more,
STRIP_PIXELS_PER_SIDE = (45, 11)
# and at most this many pixels. Both are multiplied by the effort's iteration scale.
MAX_STRIP_PIXELS = 30_000
# What drawing a pixel costs, in codes, where the previous frame could show instead.
DRAW_COST = 0.7
# The weight of the squared error in chroma: in most frames, and in those with a side under
LZW_CHROMA_WEIGHTS = (0.35, 1.5)
# this many pixels, whose score is mostly that of chroma.
MIN_FULLY_SCORED_SIDE = 113
# The fraction of the incoming error that a pixel corrects, and the fraction that it accounts for
# and passes on. The difference spreads an error widely, so tones hold with little noise.
LZW_DIFFUSION = (0.5, 0.85)
# The power of the texture mask. Higher, it makes edges and text ragged.
LZW_MASK_POWER = ByContent(0.7, 0.3)
# The sigma of its window, in pixels. A small one keeps the pixels beside an edge exact.
LZW_MASK_SIGMA = 1.5
# The weight of each further frame that keeps a pixel, relative to the frame before.
PERSISTENCE_DECAY = 0.8
# A frame keeps a pixel with the probability exp(-distance ** 2 / scale), where the scale is this
# many times the cost of a code,
PERSISTENCE_SCALE_PER_COST = 0.7
# and at most this. More would blur slow motion.
MAX_PERSISTENCE_SCALE = 45
# The frames after a chunk that count toward persistence.
LOOKAHEAD_FRAMES = 5
# Frames are scanned if this fraction of their changed rectangle is changed detail.
MIN_SCAN_DENSITY = ByContent(0.04, 0.2)

# ---- Video in other formats, or with a given palette or dithering

# A pixel is not redrawn until its channels have changed by this many levels in sum,
DENOISE_THRESHOLD = 12
# or until its signed drift, which decays by a quarter each frame, reaches this multiple of that.
DENOISE_DRIFT_RATIO = 1.5
# The palette size at which a search starts, and that `max_size` aims at in choosing dimensions.
AUTO_COLOR_COUNT = ByContent(72, 64)
# The denoising threshold, in levels, that goes with that palette size.
AUTO_DENOISE_THRESHOLD = ByContent(27, 15)
# The threshold is proportional to the search variable ** -exponent,
DENOISE_EXPONENT = 0.7
# up to this many levels, above which it shows.
MAX_DENOISE_THRESHOLD = 60
# The value of the search variable above which denoising saves nothing.
MAX_VIDEO_SEARCH_VALUE = 1500
# The factors on the tolerance: for a short video, and for a long one, whose trials are slow.
VIDEO_TOLERANCE_FACTORS = (4, 14)
# A video is long from this many pixels in all frames.
LONG_VIDEO_PIXELS = 30_000_000

# ---- Fixed palettes

# The chroma under which an entry is neutral,
NEUTRAL_ENTRY_CHROMA = 11
# and under which a pixel is.
NEUTRAL_PIXEL_CHROMA = 7
# A palette has one hue if its entries are within this distance of the line through its two ends.
ONE_HUE_DISTANCE = 14
# That is after its middle is allowed this many times the tint of its ends.
MAX_RAMP_BULGE = 1.5
# An image with as many shades as such a palette keeps them all, up to this many.
MAX_RANKED_SHADE_COUNT = 16
# Undithered, the extra weight of the chroma that a pixel loses,
CHROMA_LOSS_WEIGHT = 4
# of the first this much of its chroma,
MAX_CHROMA_LOSS = 14
# and of the error across its hue.
HUE_ERROR_WEIGHT = 0.5
# Undithered, the entry's chroma is under CHROMA_GAIN * pixel chroma + CHROMA_MARGIN.
CHROMA_GAIN = 3.2
CHROMA_MARGIN = 12
# The factors on red-green and blue-yellow in the error of a mixture's mean. Out of gamut, they
# trade lightness for color.
MIXTURE_CHROMA_SCALES = (1.4, 1.9)
# The weight of a mixture's variance beside that squared error. More washes colors out.
MIXTURE_VARIANCE_PENALTY = 0.002
# Near gray, chroma has this much more weight in that variance, which keeps colored dots out.
MIXTURE_GRAY_CHROMA_WEIGHT = 2
# At this chroma, half of that weight is left.
MIXTURE_GRAY_CHROMA = 5
# In diffusion, the error in color from black to white counts as this much error in proportions.
MIXTURE_COLOR_WEIGHT = 3
# Tones up to this distance beyond the palette's range are clipped. With more, all are compressed.
TONE_CLIP_MARGIN = 12
# A stroke is at most this many pixels wide,
MAX_STROKE_WIDTH = 6
# and differs from its backdrop by at least this many levels in sum.
MIN_STROKE_CONTRAST = 75
# Its core has at least this fraction of its greatest contrast,
STROKE_CORE_FRACTION = 0.45
# and takes an entry at least this distance from the backdrop's.
MIN_INK_CONTRAST = 40

# ---- Sub-palettes

# The Lloyd iterations that first group the tiles by their mean and deviation.
TILE_GROUPING_ITERATIONS = 8
# The iterations on both levels, at the normal effort.
TILE_ITERATION_COUNT = 16
# From this fraction of the iterations, entries are rounded to the colors that the file can hold.
TILE_SNAPPING_START = 0.85
# The power of the texture mask that weights a tile.
TILE_MASK_POWER = 0.15
# The factor on perceptual chroma. Each tile gets its own hues, so its entries go to lightness.
TILE_CHROMA_SCALE = 0.7
# The extra weight of the error in a tile's mean color.
TILE_MEAN_ERROR_WEIGHT = 1
# A fitted entry with at least this alpha is made opaque.
MIN_OPAQUE_TILE_ALPHA = 240

# ---- Extraction

# The distance within which `ignore` drops a color: enough for JPEG noise, too little for a pastel.
IGNORE_DISTANCE = 12
# Up to this distance from an ignored color, a pixel that is not flat is likely JPEG ringing.
IGNORE_HALO_DISTANCE = 48
# The weight of a pixel of artwork that is not flat, and so is a blend along an edge.
BLEND_WEIGHT = 0.01
# The distance from which two colors clearly differ,
DISTINCT_COLOR_DISTANCE = 20
# and from which two fills do.
DISTINCT_FILL_DISTANCE = 6
# The distance within which colors are noise around one ink.
INK_NOISE_DISTANCE = 9
# An ink is a fill if its exact color is flat in this fraction of its pixels.
INK_FLAT_FRACTION = 0.4
# A color with this fraction of the pixels is an ink,
LARGE_INK_FRACTION = 0.03
# as is one with this fraction that is not a blend of two others,
SMALL_INK_FRACTION = 0.0015
# to within this many levels of JPEG error.
BLEND_TOLERANCE_LEVELS = 45
# The inks are the result only if they cover this fraction of the pixels.
MIN_INK_COVERAGE = 0.8
# With `vivid`, the CIELAB chroma from which a pixel is colorful once the vivid ones are covered.
MUTED_PIXEL_CHROMA = 20
# A hue is ignored under this fraction of the pixels,
MIN_HUE_FRACTION = 0.001
# and has its full importance from this fraction.
FULL_HUE_FRACTION = 0.004
# Colors within this many degrees of the chosen hue are candidates, whatever their hue family.
NEAR_HUE_DEGREES = 6
# A hue's typical color is its mean, weighted by chroma ** exponent.
VIVID_MEAN_EXPONENT = 3
# The CIELAB distance from that color that one degree of hue counts as.
HUE_COST_PER_DEGREE = 4
# The squared CIELAB distance that a candidate is forgiven if it has all of the hue's pixels.
FREQUENCY_BONUS = 1000
