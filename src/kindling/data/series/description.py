"""How a program without Kindling builds a window for an exported model."""

from typing import Any

from kindling.data.series.frequency import Frequency
from kindling.data.series.window_spec import (
    FURTHEST_ANCHOR,
    HARMONICS,
    LARGEST_EFFECT,
    RESPONSE_STEPS,
    FeatureGroup,
    WindowSpec,
)
from kindling.data.series.windows import MIN_VALUES

CALENDAR = {  # of the first step to predict
    "year": f"sin(2 pi k share) for k = 1..{HARMONICS}, then the cosines. "
    "share = (day of the year - 1) / days in that year.",
    "hour": "0 to 23.",
    "weekday": "Monday is 0.",
    "month": "January is 0.",
}
OTHER_COLUMN = (
    "given as (value - centre) / spread. If `relative`, each value is first divided by its last `span` values' mean. "
    "A name such as promotion=sale is 1 where the column has that level, and else 0. NaN if unknown."
)
RULES = CALENDAR | {
    "target": "The last `past` targets, oldest first, as (target - level) / unit. Before the series' start, and in a "
    "long gap, each is the mean of the others.",
    "feature": f"The last `past` values, oldest first, {OTHER_COLUMN}",
    "known": f"The last `past` values and then one for each step ahead, {OTHER_COLUMN}",
    "response": "The last `past` values and then one for each step ahead, minus the mean of those past ones, times "
    f"slope / unit, and kept within ±{LARGEST_EFFECT:g}. With dx and dy the changes over `season` steps of the column "
    f"and the target, slope is sum(dx dy) / sum(dx dx) over the last {RESPONSE_STEPS} steps, as far as known, or 0.",
    "changes": "Take (target - the target `season` steps before) / unit wherever both are among the lags, or 0 if one "
    "is unknown. size is 0.02 + their mean absolute value. Give the last `past` over size, within ±4, then ln(size).",
    "last_year": "The `past` targets before the step that lies `back` steps before the first to predict, and one for "
    "each step ahead from there on. The last of the past ones is subtracted from all. They are then divided by unit, "
    "or by a third of the mean absolute value of the past ones if that is larger. An unknown one is 0.",
    "effect": "For each step ahead, 0 unless this channel is above 0 there. If so, take the step with that event that "
    "is nearest to `back` steps before, or 0 if none is within a week of that. The value is its target, minus the "
    f"median target 1, 2 and 3 times `season` steps earlier, divided by unit, and kept within ±{LARGEST_EFFECT:g}.",
    "anchor": f"(anchor - level) / unit, kept within ±{FURTHEST_ANCHOR:g}.",
    "padding": "The share of the target's last `lags` values that are unknown.",
    "attribute": "The series' number, or the 0-based position of its case-folded text in `levels`, or -1.",
}


def describe_inputs(layout: WindowSpec) -> dict[str, Any]:
    if not layout.least_unit:
        terms = f"level is {layout.offset:.17g} and unit is 1."
    else:
        terms = (
            "level is the target's last value, and unit is least_unit + the mean distance of its last `lags` known "
            f"values from {'their mean' if layout.steady_unit else 'level'}."
        )
    if layout.never_negative:
        terms += " Unless the series has been negative, raise a negative forecast or bound to 0."
    if layout.has_shortcut:
        terms += " Where its latest forecasts missed their interval too often, `predict` widens that further."
    if layout.closures is not None:
        terms += (
            " The forecast and its bounds are 0 where a channel in `closures` is nonzero (true) or zero (false). "
            "`predict` also gives 0 at a step of the season, or an event, at which the series has always been 0."
        )
    if layout.relative_band:
        terms += f" `predict` widens the interval of a series with fewer than {MIN_VALUES} values."
    if layout.blank_channels:
        terms += (
            " A blank in a column of `blank_fills` takes that number, or the previous value if it is null. The channel "
            "'NAME is blank' is 1 there and else 0. 'NAME where blank' is that channel times the scaled NAME."
        )
    blocks = layout.blocks()
    return {
        "kind": "series",
        "type": "float32",
        "shape": ["batch", layout.width],
        "step": Frequency(**layout.frequency).step,
        "lags": layout.lags,
        "season": layout.season,
        "columns": [blocks[0].name, *layout.features, *layout.known],
        "least_unit": layout.least_unit,
        "closures": layout.closures or {},
        "blank_fills": {name: layout.blank_fills[name] for name in layout.blank_channels.values()},
        "calendar": [{"name": block.kind, "rule": CALENDAR[block.kind]} for block in blocks if block.kind in CALENDAR],
        "blocks": [_describe_block(block, layout) for block in blocks],
        "rule": f"The blocks follow one another. The calendar is that of the first step to predict. {terms}",
    }


def _describe_block(block: FeatureGroup, layout: WindowSpec) -> dict[str, Any]:
    described: dict[str, Any] = {"name": block.name, "kind": block.kind, "size": block.size, "past": block.past}
    if block.kind in ("feature", "known"):
        centre, spread = layout.scaling.get(block.name, (0, 1))
        described |= {"centre": centre, "spread": spread, "relative": block.name in layout.relative}
        described["span"] = layout.usual_span
    elif block.kind in ("last_year", "effect"):
        described["back"] = layout.year
    elif block.kind == "anchor":
        described["anchor"] = layout.anchor
    elif block.kind == "attribute" and block.name in layout.levels:
        described["levels"] = layout.levels[block.name]
    return described | {"rule": RULES[block.kind]}
