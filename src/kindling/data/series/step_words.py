"""Steps and times in words. A `step` is what `Frequency.step` gives, such as "day" or "20 minutes"."""

import pandas as pd


def pluralize_step(step: str) -> str:
    """A step such as "20 minutes" has no plural of its own."""
    return "steps" if step[0].isdigit() or " of " in step else f"{step}s"


def format_step_count(count: int, step: str) -> str:
    if count == 1:
        return step if step[0].isdigit() else f"1 {step}"
    return f"{count:,} {pluralize_step(step)}" + (f" of {step}" if step[0].isdigit() else "")


def format_times(times: pd.Series, step: str, *, weekday: bool = False) -> list[str]:
    if times.dtype.kind != "M":
        return [str(time) for time in times]
    accessor = times.dt
    if step in ("month", "quarter", "year"):
        return list(accessor.strftime("%Y" if step == "year" else "%Y-%m"))
    time_format = (
        " %H:%M:%S" if accessor.second.any() else " %H:%M" if accessor.hour.any() or accessor.minute.any() else ""
    )
    return list(accessor.strftime(f"{'%a ' if weekday else ''}%Y-%m-%d{time_format}"))
