"""One method of each family. Each takes points [samples, dimensions], and labels them; -1 is in no cluster."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture

from kindling.clustering.points import BATCH, project_points, sample_indices
from kindling.core.errors import UserError

MAX_TRIED = 12  # clusters, when their number is to be picked
TO_PICK = 4000  # samples that a number of clusters is judged on
TO_FIT = 50_000  # samples that centres are fitted on; all others then join the nearest
MAX_CASES = {"hierarchical": 15_000, "density": 30_000}  # these compare every pair


@dataclass(frozen=True, kw_only=True)
class Options:
    clusters: int | None
    min_size: int
    cells: int
    dimensions: int
    seed: int


@dataclass
class Clustering:
    labels: np.ndarray
    tree: np.ndarray | None = None  # SciPy's linkage matrix


def kmeans(points: np.ndarray, options: Options) -> Clustering:
    def fit(count: int, cases: int) -> KMeans:
        return KMeans(count, n_init=5, random_state=options.seed).fit(
            points[sample_indices(len(points), cases, options.seed)]
        )

    few = points[sample_indices(len(points), TO_PICK, options.seed)]
    count = options.clusters or _select_cluster_count(
        few, lambda count: compute_silhouette(few, fit(count, TO_PICK).labels_, options.seed)
    )
    return Clustering(fit(count, TO_FIT).predict(points))


def hierarchical(points: np.ndarray, options: Options) -> Clustering:
    tree = linkage(points, "ward")
    count = options.clusters or _select_cluster_count(
        points, lambda n: compute_silhouette(points, fcluster(tree, n, "maxclust"), options.seed)
    )
    return Clustering(fcluster(tree, count, "maxclust"), tree)


def density(points: np.ndarray, options: Options) -> Clustering:
    method = HDBSCAN(min_cluster_size=options.min_size, min_samples=min(options.min_size, 10), copy=True)
    return Clustering(method.fit_predict(points))


def mixture(points: np.ndarray, options: Options) -> Clustering:
    floor = 0.01 * float(points.var(axis=0).max())  # or a component collapses onto one value of a category

    def fit(count: int, cases: int) -> GaussianMixture:
        method = GaussianMixture(count, reg_covar=floor, random_state=options.seed)
        return method.fit(points[sample_indices(len(points), cases, options.seed)].astype(float))

    few = points[sample_indices(len(points), TO_PICK, options.seed)]
    discrete = any(1 < len(np.unique(values)) < 10 for values in few.T)  # BIC would want a component per value

    def quality(count: int) -> float:
        tried = fit(count, TO_PICK)
        return compute_silhouette(few, tried.predict(few), options.seed) if discrete else -tried.bic(few)

    fitted = fit(options.clusters or _select_cluster_count(few, quality), TO_FIT)
    return Clustering(np.concatenate([fitted.predict(points[i : i + BATCH]) for i in range(0, len(points), BATCH)]))


def grid(points: np.ndarray, options: Options) -> Clustering:
    """Dense cells that touch form a cluster, which also takes in the sparse cells along its edge."""
    flat = project_points(points, options.dimensions, options.seed)
    flat -= flat.min(axis=0)
    cells = (flat / flat.max() * options.cells).astype(int).clip(max=options.cells - 1)  # [samples, dimensions]
    counts, places = np.zeros(cells.max(axis=0) + 1), tuple(cells.T)
    np.add.at(counts, places, 1)
    smooth = ndimage.gaussian_filter(counts, 0.7, mode="constant")  # or chance would cut a cluster in two
    regions, _ = ndimage.label(smooth >= np.median(smooth[places]) / 3)
    regions[np.bincount(regions.ravel(), counts.ravel())[regions] < options.min_size] = 0
    distance, nearest = ndimage.distance_transform_edt(regions == 0, return_indices=True)
    return Clustering(np.where(distance <= max(1.5, options.cells / 12), regions[tuple(nearest)], 0)[places] - 1)


METHODS = {method.__name__: method for method in (kmeans, hierarchical, density, mixture, grid)}


def validate_size(method: str, cases: int) -> None:
    if cases > MAX_CASES.get(method, cases):
        raise UserError(
            f"method={method} compares every pair of cases, and takes at most {MAX_CASES[method]:,}; these are "
            f"{cases:,}. Use a sample, or one of {', '.join(name for name in METHODS if name not in MAX_CASES)}."
        )


def cluster(points: np.ndarray, method: str, options: Options) -> Clustering:
    """Clusters are numbered from 0, the largest first."""
    distinct = len(np.unique(points[sample_indices(len(points), TO_FIT, options.seed)], axis=0))
    if distinct < (options.clusters or 2):
        raise UserError(f"Only {distinct:,} of the cases differ, too few for {options.clusters or 2:,} clusters.")
    if options.min_size > len(points):
        raise UserError(f"min_size={options.min_size} exceeds the {len(points):,} cases.")
    found = METHODS[method](points, options)
    names, sizes = np.unique(found.labels[found.labels >= 0], return_counts=True)
    largest = names[np.argsort(-sizes, kind="stable")][: options.clusters]
    numbers = np.full(found.labels.max() + 2, -1)  # its last entry serves the label -1
    numbers[largest] = np.arange(len(largest))
    return Clustering(numbers[found.labels.clip(-1)], found.tree)


def compute_silhouette(points: np.ndarray, labels: np.ndarray, seed: int) -> float:
    """Of a sample of the samples that are in a cluster. NaN where it has no meaning."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[sample_indices(len(rows), TO_PICK, seed)]
    return float(silhouette_score(points[rows], labels[rows])) if 1 < len(set(labels[rows])) < len(rows) else np.nan


def _select_cluster_count(points: np.ndarray, quality: Callable[[int], float]) -> int:
    most = min(MAX_TRIED, len(points) // 3, len(np.unique(points, axis=0)))
    return max(range(2, max(most, 2) + 1), key=quality)
