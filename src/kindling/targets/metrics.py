"""The title, format and direction of each metric. The targets compute them."""

import math
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    title: str
    higher_is_better: bool
    format_spec: str = ""  # by default three significant digits
    bounds: tuple[float, float] = (0, math.inf)


METRICS = {
    "loss": Metric("loss", False, bounds=(-math.inf, math.inf)),
    "mae": Metric("MAE", False),
    "mase": Metric("MASE", False, ".3f"),
    "mse": Metric("MSE", False),
    "relative_mse": Metric("relative MSE (1 - R²)", False, ".3f"),
    "rmse": Metric("RMSE", False),
    "r2": Metric("R²", True, ".3f", (-math.inf, 1)),
    "accuracy": Metric("accuracy", True, ".1%", (0, 1)),
    "balanced_accuracy": Metric("balanced accuracy", True, ".1%", (0, 1)),
    "f1": Metric("F1", True, ".3f", (0, 1)),
    "micro_f1": Metric("micro F1", True, ".3f", (0, 1)),
    "log_loss": Metric("log loss", False, ".3f"),
    "roc_auc": Metric("ROC AUC", True, ".3f", (0, 1)),
}
# For a key that the user's module logs.
LOWER_IS_BETTER = re.compile(r"(?i)loss|error|(?<![a-z])(mae|mse|rmse)(?![a-z])")


def get_base_metric(metric: str) -> str:
    """The key in METRICS for METRIC/NAME, the score of one of several targets. Any other name is returned as it is."""
    base = metric.partition("/")[0]
    return base if base in ("mae", "rmse", "r2") else metric


def get_metric(metric: str) -> Metric | None:
    """None for a metric that the user defines."""
    return METRICS.get(get_base_metric(metric))


def get_metric_title(metric: str) -> str:
    definition, target_name = get_metric(metric), metric.partition("/")[2]
    if definition is None:
        return metric
    return f"{definition.title} of {target_name}" if target_name else definition.title


def is_higher_better(metric: str) -> bool | None:
    definition = get_metric(metric)
    return definition.higher_is_better if definition else None


def format_score(metric: str, value: float, sign: str = "") -> str:
    if (definition := get_metric(metric)) and definition.format_spec:
        return f"{value:{sign}z{definition.format_spec}}"
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}#.3g}".rstrip(".")


def format_interval(metric: str, low: float, high: float) -> str:
    return f"{format_score(metric, low)} to {format_score(metric, high)}"
