"""Baselines on the network's images, scaled down, as more pixels would only make them overfit."""

from dataclasses import replace
from functools import partial

import numpy as np
lazy from sklearn.neighbors import NearestNeighbors

from kindling.core.data import Data
from kindling.core.plugin import Baseline
from kindling.core.split import Indices
from kindling.data.baselines import create_constant_baselines, create_learned_baselines
from kindling.data.images.deduplication import downscale_images
from kindling.data.images.perceptual import SKETCH
from kindling.targets.classification import ClassificationTarget
from kindling.targets.multi_label import MultiLabelTarget

NEIGHBOR_COUNT, NEIGHBOR_SIDE, NEIGHBOR_ROWS = 5, 16, 20_000


def create_baselines(data: Data, metric: str) -> dict[str, Baseline]:
    linear = create_learned_baselines(data, partial(_get_pixels, data, SKETCH), [], 3 * SKETCH**2, metric=metric)
    return create_constant_baselines(data, metric) | {
        "linear": replace(linear["linear"], title=f"linear model on {SKETCH}x{SKETCH} pixels"),
        "neighbours": Baseline("nearest neighbours", partial(_predict_by_neighbors, data), NEIGHBOR_ROWS),
    }


def _get_pixels(data: Data, side: int, indices: Indices) -> np.ndarray:
    return downscale_images(data.inputs, indices, side).flatten(1).float().numpy()


def _predict_by_neighbors(data: Data, train: Indices, test: Indices) -> np.ndarray:
    """The mean of the neighbors' targets. For probabilities, one more vote is spread evenly, so that none is 0."""
    train_pixels, test_pixels = (_get_pixels(data, NEIGHBOR_SIDE, indices) for indices in (train, test))
    search = NearestNeighbors(n_neighbors=min(NEIGHBOR_COUNT, len(train))).fit(train_pixels)
    votes = data.targets[train][search.kneighbors(test_pixels, return_distance=False)]  # [test, neighbors, ...]
    if isinstance(data.target, ClassificationTarget):
        counts = np.full((len(test), data.target.outputs), 1 / data.target.outputs)
        np.add.at(counts, (np.arange(len(test))[:, None], votes), 1)
        return counts / counts.sum(axis=1, keepdims=True)
    if isinstance(data.target, MultiLabelTarget):
        return (votes.sum(axis=1, dtype=float) + 0.5) / (votes.shape[1] + 1)
    return np.where(np.isnan(votes), np.nanmean(data.targets[train], axis=0), votes).mean(axis=1)
