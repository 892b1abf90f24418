"""A linear forecast that the network only has to correct.

Each step ahead is a weighted sum of a few averages: the latest values, the same step in earlier seasons, a known column
at that step, and so on. All steps share those few weights, so a short history is enough to solve for them.
"""

from dataclasses import dataclass

import numpy as np

from kindling.data.series.networks.linear_forecast import LEVELS
from kindling.data.series.window_spec import FeatureGroup, WindowSpec

MAX_VALUES = 1_500_000  # in the regression: samples times steps times averages
PRIOR = 0.3  # the size expected of a weight on the target's past. It sets the ridge penalty.
NARROW_PRIOR = 0.1  # of a weight on a plain average, where there are trimmed ones too
WIDE_PRIOR = 1.0  # of a weight on another column, whose effect may be as large as the target's amplitude


@dataclass(frozen=True)
class Average:
    inputs: np.ndarray  # [horizon or 1, count] the inputs whose mean is taken for each step ahead
    prior: float = PRIOR


def fit_linear_forecast(layout: WindowSpec, inputs: np.ndarray, targets: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """The matrix [inputs, horizon] that takes windows nearest to their encoded targets, skipping NaNs.

    `squared` [samples, 1] selects the samples that are fitted for their mean rather than their median.
    """
    target, *others = layout.blocks()
    averages = _list_target_averages(target, layout, trimmed=inputs.shape[1] > layout.width)
    averages += [average for block in others for average in _list_averages(block, layout)]
    steps = np.arange(layout.horizon)
    # Each average also gets a weight that fades with the steps ahead, as the last value's does.
    fades = [np.ones(layout.horizon)]
    if layout.horizon > 1:
        fades.append((1 + steps) ** -0.5 - np.mean((1 + steps) ** -0.5))
    terms = [(average, fade) for average in averages for fade in fades]

    most = max(50, MAX_VALUES // (layout.horizon * len(terms)))
    x, y, weights = inputs[:most], targets[:most, : layout.horizon], targets[:most, -1:]
    known = ~np.isnan(y)
    means = [x[:, average.inputs].mean(axis=-1) * weights for average in averages]  # each [samples, horizon or 1]
    design = np.column_stack([(mean * fade)[known] for mean in means for fade in fades]).astype(float)
    # Windows overlap, so a value is a target `horizon` times. The penalty makes up for that.
    penalties = layout.horizon / np.array([average.prior for average, _ in terms]) ** 2
    robust = np.broadcast_to(~squared[:most], y.shape)[known]
    coefficients = _fit_ridge(design, (y * weights)[known], penalties, robust=robust)

    matrix = np.zeros((x.shape[1], layout.horizon))
    for (average, fade), coefficient in zip(terms, coefficients, strict=True):
        share = coefficient * fade[:, None] / average.inputs.shape[1]
        np.add.at(matrix, (average.inputs, steps[:, None]), share)
    return matrix


def _fit_ridge(design: np.ndarray, y: np.ndarray, penalties: np.ndarray, *, robust: np.ndarray) -> np.ndarray:
    """Ridge regression whose penalty follows the noise. The `robust` rows are reweighted towards Huber's loss."""
    weights, noise = np.ones(len(y)), 0.01 * np.mean(y**2)
    for _ in range(4):
        gram = design.T @ (design * weights[:, None])
        coefficients = np.linalg.solve(gram + np.diag(noise * penalties + 1e-9), design.T @ (y * weights))
        errors = np.abs(y - design @ coefficients) + 1e-12
        weights = np.where(robust, np.minimum(1, errors.mean() / errors), 1)
        noise = np.mean((weights * errors) ** 2)
    return coefficients


def _list_target_averages(block: FeatureGroup, layout: WindowSpec, *, trimmed: bool) -> list[Average]:
    """With `trimmed`, the window is followed by what `Shortcut.terms` appends: usual values, a pattern and levels."""
    if not trimmed:
        return [Average(inputs) for inputs in _list_past_averages(block, layout)]
    usual = layout.width + np.arange(layout.horizon)[:, None] % layout.season
    pattern = usual + layout.season
    levels = layout.width + 2 * layout.season + np.arange(LEVELS)
    averages = [Average(inputs, NARROW_PRIOR) for inputs in _list_past_averages(block, layout)]
    averages.append(Average(_index_same_step(block, layout, 1)))  # It is among those, but keeps the usual prior.
    averages.append(Average(usual))
    # A level plus the pattern is a forecast. Their mean is half of it, so its weight may be twice as large.
    return averages + [Average(np.hstack([pattern, np.full_like(pattern, level)]), 2 * PRIOR) for level in levels]


def _list_averages(block: FeatureGroup, layout: WindowSpec) -> list[Average]:
    origin = block.start + block.past  # the input that holds the first step ahead, if the block goes on
    at_step = origin + np.arange(layout.horizon)[:, None]
    season = layout.season
    if block.kind in ("known", "response"):
        return [Average(inputs, WIDE_PRIOR) for inputs in (at_step, at_step - 1, *_list_past_averages(block, layout))]
    if block.kind == "feature":
        return [Average(_index_latest(block, count)) for count in (1, min(block.past, max(3, season)))]
    if block.kind == "last_year":  # The step before stands for the same date, which is 365 days back.
        usual = (_index_latest(block, season), _index_same_step(block, layout, 1))
        return [Average(inputs, WIDE_PRIOR / 2) for inputs in (at_step, at_step - 1, *usual)]
    if block.kind == "effect":
        return [Average(at_step, WIDE_PRIOR)]
    if block.kind == "anchor":
        return [Average(np.array([[block.start]]), WIDE_PRIOR)]
    return []


def _list_past_averages(block: FeatureGroup, layout: WindowSpec) -> list[np.ndarray]:
    season, past = layout.season, block.past
    averages = [
        _index_latest(block, count) for count in sorted({min(past, n) for n in (1, 3, season, 4 * season, past)})
    ]
    if 1 < season <= past:
        seasons = past // season
        averages += [
            _index_same_step(block, layout, count) for count in sorted({min(seasons, n) for n in (1, 2, 4, seasons)})
        ]
    if 1 < season < past:  # The last value says more when it is compared with its own step of earlier seasons.
        averages.append(_index_latest(block, 1) - season * np.arange(1, (past - 1) // season + 1))
    return averages


def _index_latest(block: FeatureGroup, count: int) -> np.ndarray:
    return block.start + np.arange(block.past - count, block.past)[None]


def _index_same_step(block: FeatureGroup, layout: WindowSpec, seasons: int) -> np.ndarray:
    """The same step of the latest seasons."""
    season = layout.season
    in_last_season = block.start + block.past - season + np.arange(layout.horizon) % season
    return in_last_season[:, None] - season * np.arange(seasons)
