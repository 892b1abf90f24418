"""What the inputs of a window are called in a report."""

import calendar

import numpy as np

from kindling.core.plugin import Input
from kindling.data.series.step_words import format_step_count, pluralize_step
from kindling.data.series.window_spec import FeatureGroup, WindowSpec

MAX_SPANS = 8  # of one column's lags
LEVELS = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": list(calendar.day_name),
    "month": list(calendar.month_name)[1:],
}


def group_inputs(spec: WindowSpec, step: str) -> dict[str, list[int]]:
    """Adjacent lags are correlated, so they are grouped in spans, of equal length to be comparable."""
    groups: dict[str, list[int]] = {}
    for group in spec.blocks():
        if group.kind not in ("target", "feature"):
            groups.setdefault(group.name, []).extend(range(group.start, group.stop))
            continue
        seasons, remainder = divmod(group.past, spec.season)
        spans = seasons if 1 < seasons <= MAX_SPANS and not remainder else min(group.past, MAX_SPANS)
        for lags in np.array_split(np.arange(1, group.past + 1), spans):
            span = (
                f"{lags[0]} to {lags[-1]} {pluralize_step(step)}"
                if len(lags) > 1
                else format_step_count(int(lags[0]), step)
            )
            groups[f"{group.name}, {span} back"] = (group.stop - lags).tolist()
    return groups


def list_named_inputs(spec: WindowSpec) -> list[Input]:
    """For windows that are not centred. `t` is the first step to predict."""
    return [named_input for group in spec.blocks() for named_input in _name_group_inputs(spec, group)]


def _name_group_inputs(spec: WindowSpec, group: FeatureGroup) -> list[Input]:
    steps = range(-group.past, group.size - group.past)
    names = [f"{group.name}[t{step:+}]" if step else f"{group.name}[t]" for step in steps]
    if group.kind == "target":
        return [Input(name, offset=spec.offset, lag=-step) for name, step in zip(names, steps, strict=True)]
    if group.kind in ("feature", "known"):
        center, spread = spec.scaling.get(group.name, (0, 1))
        relative = " over its recent mean" if group.name in spec.relative else ""
        return [Input(name + relative, offset=center, scale=spread) for name in names]
    if group.size == 1:
        return [Input(group.name, levels=LEVELS.get(group.kind) or spec.levels.get(group.name, ()))]
    return [Input(f"({group.name}, input {number + 1})") for number in range(group.size)]
