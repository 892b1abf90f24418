"""What the clusters hold, in the user's own units, and how well they agree with labels."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score


def create_profile(shown: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    """A line per column, the most telling first: its typical value in all samples, and in each cluster."""
    names = sorted(shown, key=lambda name: -compute_explained_variance(shown[name], labels))
    groups = {"all": shown} | {str(k) if k >= 0 else "none": shown[labels == k] for k in _sort_labels(labels)}
    cells = {
        title: [f"{len(group):,}", *(_format_typical_value(group[name]) for name in names)]
        for title, group in groups.items()
    }
    return pd.DataFrame({"cluster": ["cases", *names], **cells})


def compute_agreement(target: pd.Series, labels: np.ndarray) -> dict[str, float]:
    """On the samples that have a target. Those in no cluster count as one more cluster."""
    if target.dtype != "category":
        return {"variance_explained": compute_explained_variance(target, labels)}
    known = target.notna().to_numpy()
    pair = target.cat.codes[known], labels[known]
    return {"adjusted_rand": adjusted_rand_score(*pair), "mutual_information": normalized_mutual_info_score(*pair)}


def compute_explained_variance(values: pd.Series, labels: np.ndarray) -> float:
    """The share of a column's variance (for categories, Gini impurity) that lies between clusters."""

    def spread(part: pd.Series) -> float:
        if part.dtype == "category":
            return part.count() - (part.value_counts() ** 2).sum() / max(part.count(), 1)
        numbers = pd.to_numeric(part.dropna())
        return ((numbers - numbers.mean()) ** 2).sum()

    return (
        float(1 - sum(spread(part) for _, part in values.groupby(labels)) / total) if (total := spread(values)) else 0
    )


def _sort_labels(labels: np.ndarray) -> list[int]:
    return sorted(np.unique(labels), key=lambda label: label < 0)


def _format_typical_value(values: pd.Series) -> str:
    if values.isna().mean() > 0.5:
        return f"blank {values.isna().mean():.0%}"
    if values.dtype == "category":
        counts = values.value_counts()
        return f"{counts.index[0]} {counts.iloc[0] / len(values):.0%}"
    median = values.median()
    if isinstance(median, pd.Timestamp):
        return f"{median:%Y-%m-%d}"
    return f"{median:,.0f}" if abs(median) >= 10_000 else f"{median:.4g}"
