"""The scales that are fitted to the training samples."""

import numpy as np
import pandas as pd

from kindling.core.split import Indices
from kindling.core.target import Context
from kindling.data.series.window_defaults import needs_mean
from kindling.data.series.window_spec import RESPONSE_STEPS
from kindling.data.series.windows import Windows, iterate_chunks

DRIFT = 1.25  # A column drifts if its mean in one half of the history is this many times that in the other.
SPIKY = 5.0  # the excess kurtosis of the changes over a season, which is 0 for normal ones
MAX_ROWS = 20_000  # A scale needs no more windows than this.


def fit_scales(windows: Windows, train: Indices) -> None:
    """Fill in the windows' layout."""
    layout, values = windows.layout, windows.cut(windows.target, train, 0, 1)
    if layout.least_unit:
        layout.least_unit = _fit_min_unit(windows, train)
        if layout.many:
            layout.anchor = 0.0
        elif needs_mean(values):  # A few lags say little about the rate of rare events.
            layout.anchor = float(values.mean())
    elif abs(values.mean()) > 1000 * values.std():  # float32 would lose the changes of such large values.
        layout.offset = float(np.median(values))
    if layout.has_shortcut and not layout.many and len(train) >= 2 * RESPONSE_STEPS:
        layout.drivers = [name for name in layout.known if name not in layout.levels and _moves(windows, name, train)]
    if layout.drivers:  # Without them, clipping gained nothing.
        layout.spiky = bool(pd.Series(values[:, 0]).diff(layout.season).kurt() > SPIKY)
    _scale_other_columns(windows, train)
    if layout.has_shortcut and {"year", "last_year"} & {*layout.calendar} and 2 * layout.horizon < layout.year:
        excluded = {*layout.scaling, *layout.blank_channels, *layout.fill_channels}
        layout.events = [name for name in layout.known_channels if name not in excluded]


def _moves(windows: Windows, name: str, train: Indices) -> bool:
    """Whether a column mostly differs from its value a season before. If not, its latest changes say too little."""
    spans = windows.other(name, train[:: len(train) // MAX_ROWS + 1], windows.layout.season, 1)
    return bool(np.mean(np.abs(spans[:, -1] - spans[:, 0]) > 0) > 0.5)


def _fit_min_unit(windows: Windows, train: Indices) -> float:
    """A twentieth of the usual amplitude of a small series keeps the unit of a flat window above zero.

    A single series with known columns gets much more, which steadies its unit further.
    """
    rows = train[:: len(train) // MAX_ROWS + 1]
    amplitudes = np.concatenate(
        [windows.amplitudes(rows[part]) for part in iterate_chunks(len(rows), windows.layout.lags)]
    )
    if not windows.line.many:
        return float((2 if windows.layout.steady_unit else 0.05) * amplitudes.mean()) or 1.0
    usual = pd.Series(amplitudes[:, 0]).groupby(windows.series[rows]).mean()
    return float(0.05 * usual[usual > 0].quantile(0.1)) if usual.any() else 1.0


def _scale_other_columns(windows: Windows, train: Indices) -> None:
    """Standardise the numeric features and known columns, in the windows' layout."""
    layout, rows = windows.layout, train[:: len(train) // (MAX_ROWS // 10) + 1]
    for name in [*layout.features, *layout.known]:
        if name in layout.levels:
            continue
        values = windows.other(name, rows, layout.known_lags, 0)
        if np.isnan(values).all() or np.isin(values[~np.isnan(values)], (0, 1)).all():
            continue
        # A price matters by how it compares with the usual one, if that differs between series or over the years.
        earlier, later = (np.nanmean(np.r_[half.ravel(), 1e-30]) for half in np.array_split(values, 2))
        followed = name in layout.drivers  # Its slope follows any drift.
        drifts = name in layout.known and not followed and max(earlier, later) > DRIFT * min(earlier, later)
        if (layout.many or drifts) and np.nanmin(values) >= 0 and np.mean(values == 0) < 0.05:
            layout.relative.append(name)
            values = windows.other(name, rows, layout.known_lags, 0)
        spread = float(np.nanstd(values))
        layout.scaling[name] = [float(np.nanmean(values)), spread if spread > 1e-9 else 1.0]


def compute_loss_weights(context: Context, train: Indices, *, many: bool) -> np.ndarray:
    """Each sample's weight, [samples, 1]. It turns errors in a window's unit into MAE, or MASE for many series."""
    weights = context["unit"]
    if many:
        series = context["series"][:, 0]
        latest = pd.Series(context["scale"][train, 0]).groupby(series[train]).last()
        weights = weights / latest.reindex(series).to_numpy()[:, None]
        usual, most = np.nanquantile(np.r_[weights[train, 0], 1], [0.5, 0.99])
        weights = np.nan_to_num(weights, nan=usual).clip(max=most)  # A nearly constant series would rule the loss.
    return weights / weights[train].mean()
