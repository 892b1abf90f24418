"""The picture of a clustering."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import dendrogram

MAX_LEAVES = 40
COLORS = colormaps["tab20"](np.r_[0:14:2, 16:20:2, 1:14:2, 17:20:2])  # strong ones first, and no grey


def draw_clusters(path: Path, components: np.ndarray, labels: np.ndarray, tree: np.ndarray | None, title: str) -> None:
    """`components` holds one or two principal components of the cases to draw."""
    figure = Figure(figsize=(7 if tree is None else 14, 5.5), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots(1, 1 if tree is None else 2, squeeze=False)[0]
    heights, y_label = (
        (components[:, 1], "second principal component") if components.shape[1] > 1 else (labels, "cluster")
    )
    for label in np.unique(labels):
        color, name = (COLORS[label % len(COLORS)], str(label)) if label >= 0 else ("0.75", "none")
        name = name if label < len(COLORS) else "_"  # The legend omits this name.
        axes[0].scatter(components[labels == label, 0], heights[labels == label], s=9, color=color, lw=0, label=name)
    axes[0].set(xlabel="first principal component", ylabel=y_label)
    axes[0].legend(title="cluster", markerscale=2, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    if tree is not None:
        cut = tree[-labels.max() - 1 :, 2][:2].mean()  # between the last merge made and the first one undone
        dendrogram(tree, MAX_LEAVES, "lastp", link_color_func=lambda _: "0.25", leaf_rotation=90, ax=axes[1])
        axes[1].axhline(cut, color="tab:red", linestyle="--", label="the cut")
        axes[1].set(xlabel="(cases in the branch), or a single case's number", ylabel="Ward distance")
        axes[1].legend(frameon=False)
    figure.savefig(path, dpi=110)
