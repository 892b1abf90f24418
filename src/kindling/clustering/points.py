"""From rows or images to points, whose distances say how alike they are."""

from collections.abc import Callable

import numpy as np
from sklearn.decomposition import PCA

from kindling.core.split import Indices

BATCH = 10_000
MAX_DIMENSIONS = 50

Vectors = Callable[[Indices], np.ndarray]  # [rows, any]


def reduce_to_points(vectors: Vectors, count: int, seed: int) -> np.ndarray:
    """[count, dimensions]. Long vectors become the principal components of a random batch, so memory stays bounded."""
    order = np.random.default_rng(seed).permutation(count)
    parts, axes = [], None
    for rows in np.array_split(order, -(-count // BATCH)):
        batch = vectors(rows)
        if batch.shape[1] > MAX_DIMENSIONS:
            axes = axes or PCA(min(MAX_DIMENSIONS, len(batch)), random_state=seed).fit(batch)
            batch = axes.transform(batch)
        parts.append(batch)
    return np.concatenate(parts)[order.argsort()]


def sample_indices(count: int, most: int, seed: int) -> Indices:
    return np.sort(np.random.default_rng(seed).choice(count, min(count, most), replace=False))


def project_points(points: np.ndarray, dimensions: int, seed: int) -> np.ndarray:
    return PCA(min(dimensions, *points.shape), random_state=seed).fit_transform(points)
