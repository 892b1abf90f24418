"""Baselines on plain columns, from scikit-learn. They learn from the same samples as the network."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
lazy from sklearn import ensemble, linear_model, tree
lazy from sklearn.model_selection import KFold, cross_val_predict
lazy from sklearn.preprocessing import TargetEncoder

from kindling.core.data import Data
from kindling.core.plugin import Baseline
from kindling.core.split import Indices
from kindling.networks.scaling import Scaler
from kindling.targets.classification import ClassificationTarget
from kindling.targets.metrics import get_base_metric
from kindling.targets.multi_label import MultiLabelTarget

MAX_ROWS = 50_000  # for the linear model and the tree
MAX_BOOSTING_CELLS = 20_000_000  # Rows times columns, which bounds memory. A class counts as ten columns, for time.
MAX_LEVELS = 250  # of a category that boosting takes as it is
RARE = 0.005  # a share of the rows
MANY_CLASSES = 50
MAX_TREES = 12_500  # in boosting, where each round grows one per class
MAX_TEXT_TREES = 1500  # the same with text, where ridge scores leave the trees little to learn
MAX_DIRECTIONS = 64  # of text vectors, for trees
RIDGE_PENALTY = 10.0
REWEIGHTINGS = 15
TREE = {"min_samples_leaf": 5, "max_depth": 16, "random_state": 0}

Columns = Callable[[Indices], np.ndarray]  # numbers, then category codes


def create_constant_baselines(data: Data, metric: str) -> dict[str, Baseline]:
    """The best guess without any input."""
    if isinstance(data.target, ClassificationTarget):
        return {"majority": Baseline("majority class", partial(_predict_class_frequencies, data))}
    if isinstance(data.target, MultiLabelTarget):
        return {"majority": Baseline("label frequencies", partial(_predict_statistic, data, np.nanmean))}
    if get_base_metric(metric) == "mae":
        return {"median": Baseline("median", partial(_predict_statistic, data, np.nanmedian))}
    return {"mean": Baseline("mean", partial(_predict_statistic, data, np.nanmean))}


def create_learned_baselines(
    data: Data, columns: Columns, levels: list[int], width: int, *, vectors: int = 0, metric: str = ""
) -> dict[str, Baseline]:
    """`levels` says how many each category has, and `width` how many columns there are in all.

    The last `vectors` numbers need no scaling. If the metric is the MAE, each model is fitted for the median.
    """
    learn = partial(fit_and_predict, data, columns, levels, vectors, get_base_metric(metric) == "mae")
    output_count = len(data.target.classes) if isinstance(data.target, ClassificationTarget) else data.targets.shape[1]
    most_boosted = MAX_BOOSTING_CELLS // max(width, 10 * output_count)
    return {
        "linear": Baseline("linear model", partial(learn, "linear"), MAX_ROWS),
        "tree": Baseline("decision tree", partial(learn, "tree"), MAX_ROWS),
        "boosting": Baseline("gradient boosting", partial(learn, "boosting"), most_boosted),
    }


def _predict_class_frequencies(data: Data, train: Indices, test: Indices) -> np.ndarray:
    assert isinstance(data.target, ClassificationTarget)
    return np.tile(np.bincount(data.targets[train], minlength=len(data.target.classes)) / len(train), (len(test), 1))


def _predict_statistic(data: Data, statistic: Callable, train: Indices, test: Indices) -> np.ndarray:
    return np.tile(statistic(data.targets[train], axis=0), (len(test), 1))


def fit_and_predict(
    data: Data,
    columns: Columns,
    levels: list[int],
    vectors: int,
    median: bool,
    name: str,
    train: Indices,
    test: Indices,
    *,
    sparse_columns: Sequence[tuple[Any, Any]] = (),
) -> np.ndarray:
    """`sparse_columns` are further matrices for the linear model, each for the rows `train` and `test`."""
    x, new = columns(train), columns(test)
    targets = data.targets[train].reshape(len(train), -1)  # Each of its columns gets a model.
    class_count = _count_classes(data)
    span = np.arange(-vectors, 0) - len(levels)
    x, new, scores, new_scores = _reduce_vectors(name, x, new, span, targets, class_count)

    def fit_column(index: int) -> np.ndarray:
        """Probabilities [test, class_count], or values [test, 1], from the rows where the target is known."""
        known = np.flatnonzero(~np.isnan(targets[:, index]))
        y = targets[known, index].astype(int) if class_count else targets[known, index]
        if not len(y) or y.min() == y.max():
            constant = np.eye(class_count)[y[0]] if class_count else y[:1] if len(y) else [0.0]
            return np.tile(constant, (len(test), 1))
        # Boosting gains from the scores of the other targets.
        selected = slice(None) if name == "boosting" else slice(index, index + 1)
        train_x, test_x = np.hstack([scores[:, selected], x])[known], np.hstack([new_scores[:, selected], new])
        blocks = [(train_block[known], test_block) for train_block, test_block in sparse_columns]
        train_x, test_x, categories = _prepare_inputs(name, train_x, test_x, y, levels, vectors, class_count, blocks)
        if not class_count:
            return _fit_regressor(name, train_x, y, test_x, categories, median=median)[:, None]
        model = _create_classifier(name, train_x, y, categories, targets.shape[1], has_text=vectors > 0)
        model.fit(train_x, y)
        probabilities = np.zeros((len(test), class_count))
        probabilities[:, model.classes_] = model.predict_proba(test_x)
        return probabilities

    # The warnings are about convergence, which the score shows.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        map_columns = pool.map if name == "tree" else map  # The other models use all cores themselves.
        outputs = np.hstack(list(map_columns(fit_column, range(targets.shape[1]))))
    return outputs[:, 1::2] if isinstance(data.target, MultiLabelTarget) else outputs


def _count_classes(data: Data) -> int:
    """The classes that one model tells apart, or 0 for a number."""
    if isinstance(data.target, ClassificationTarget):
        return len(data.target.classes)
    return 2 if isinstance(data.target, MultiLabelTarget) else 0


def _prepare_inputs(
    name: str,
    x: np.ndarray,
    new: np.ndarray,
    y: np.ndarray,
    levels: list[int],
    vectors: int,
    class_count: int,
    sparse_columns: Sequence[tuple[Any, Any]],
) -> tuple[Any, Any, int]:
    """The training and test inputs for the model `name`, and how many of their last columns are categories."""
    if max(levels, default=0) > MAX_LEVELS:
        x, new, levels = _encode_large_categories(x, new, y, levels, class_count)
    if name != "linear":
        x[:, np.isnan(x).all(axis=0)] = 0  # scikit-learn's trees cannot bin a column without a value.
        return x, new, len(levels)
    scaler = Scaler(x.shape[1] - len(levels) - vectors, levels, clip=bool(class_count), vectors=vectors)
    scaler.fit(torch.from_numpy(x))
    x, new = (scaler(torch.from_numpy(part)).double().numpy() for part in (x, new))
    if sparse_columns:
        dtype = np.float32 if class_count else np.float64  # A logistic regression is then a third faster.
        x, new = (sparse.hstack(parts, "csr", dtype) for parts in zip((x, new), *sparse_columns, strict=True))
    return x, new, 0


def _reduce_vectors(
    name: str, x: np.ndarray, new: np.ndarray, span: np.ndarray, targets: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Trees are slow and weak on hundreds of dense columns, such as those in `span`.

    Returns `x` and `new` with few of them left, and for each the ridge scores that replace the rest, if any.
    """
    scores, new_scores = x[:, :0], new[:, :0]
    if name == "linear" or len(span) <= MAX_DIRECTIONS + class_count:
        return x, new, scores, new_scores
    vectors = x[:, span]
    if name == "boosting" or class_count <= 2:  # A single tree is too shallow to use a score per class.
        ridge_targets = np.eye(class_count)[targets[:, 0]] if class_count > 2 else targets
        scores, new_scores = _compute_ridge_scores(vectors, ridge_targets, new[:, span])
    kept_count = 0 if name == "tree" and scores.size else MAX_DIRECTIONS
    dropped = span[vectors.var(axis=0).argsort()[: len(span) - kept_count]]  # those that vary least
    return np.delete(x, dropped, axis=1), np.delete(new, dropped, axis=1), scores, new_scores


def _compute_ridge_scores(x: np.ndarray, targets: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A ridge regression's predictions, [rows, targets]: out of fold for `x`, and for `new`."""
    masked = np.ma.masked_invalid(targets)
    y = (masked - masked.mean(axis=0)).filled(0)  # An unknown target counts as the mean.
    ridge, folds = linear_model.Ridge(RIDGE_PENALTY), KFold(min(5, len(x)), shuffle=True, random_state=0)
    scores, new_scores = cross_val_predict(ridge, x, y, cv=folds), ridge.fit(x, y).predict(new)
    return scores.reshape(len(x), -1), new_scores.reshape(len(new), -1)


def _encode_large_categories(
    x: np.ndarray, new: np.ndarray, y: np.ndarray, levels: list[int], classes: int
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Out-of-fold target encoding. The encoded categories become the first numbers."""
    large = np.r_[np.zeros(x.shape[1] - len(levels), dtype=bool), np.array(levels) > MAX_LEVELS]
    commonest = np.argsort(-np.bincount(y))[: min(classes - 1, 10)].tolist() if classes else []
    known, unknown = [], []
    for target in [y == code for code in commonest] or [y]:
        encoder = TargetEncoder(target_type="continuous", cv=10, random_state=0)
        known.append(encoder.fit_transform(x[:, large], target.astype(float)))
        unknown.append(encoder.transform(new[:, large]))
    x, new = np.hstack([*known, x[:, ~large]]), np.hstack([*unknown, new[:, ~large]])
    return x.astype(np.float32), new.astype(np.float32), [count for count in levels if count <= MAX_LEVELS]


def _create_classifier(
    name: str, x: np.ndarray, y: np.ndarray, categories: int, model_count: int, *, has_text: bool
) -> Any:
    """`model_count` such models share the budget of trees."""
    if name == "linear":
        return linear_model.LogisticRegression(max_iter=200)
    if name == "tree":
        return tree.DecisionTreeClassifier(**TREE)
    sizes = np.unique(y, return_counts=True)[1]
    options: dict[str, Any] = {"categorical_features": _mask_last_columns(x, categories), "random_state": 0}
    if sizes.min() == 1:  # Its stratified early stopping would refuse such a class.
        options["early_stopping"] = False
    if sizes.min() < RARE * len(y):  # The rarer a class, the larger its first steps. Without a penalty, they diverge.
        options["l2_regularization"] = 0.01
    trees_per_round = max(len(sizes), model_count)
    if has_text and 100 * trees_per_round > MAX_TEXT_TREES:
        rounds = max(MAX_TEXT_TREES // trees_per_round, 20)
        options |= {"l2_regularization": 10.0, "max_iter": rounds, "learning_rate": 0.2, "max_leaf_nodes": 4}
        options["max_bins"] = 255 if categories else 32
    elif trees_per_round > MANY_CLASSES:
        rounds = min(max(MAX_TREES // trees_per_round, 20), 100)
        options |= {"l2_regularization": 1.0, "max_iter": rounds, "learning_rate": 10 / rounds}
    return ensemble.HistGradientBoostingClassifier(**options)


def _fit_regressor(
    name: str, x: np.ndarray, y: np.ndarray, new: np.ndarray, categories: int, *, median: bool
) -> np.ndarray:
    if name == "boosting":
        loss = "absolute_error" if median else "squared_error"
        model = ensemble.HistGradientBoostingRegressor(
            loss, categorical_features=_mask_last_columns(x, categories), random_state=0
        )
        return model.fit(x, y).predict(new)
    if name == "tree":
        model = tree.DecisionTreeRegressor(**TREE).fit(x, y)
        if not median:
            return model.predict(new)
        return pd.Series(y).groupby(model.apply(x)).median()[model.apply(new)].to_numpy()
    model = linear_model.Ridge().fit(x, y)
    for _ in range(REWEIGHTINGS if median else 0):  # Iteratively reweighted least squares approaches the least MAE.
        errors = np.abs(model.predict(x) - y)
        usual = errors.mean() or 1
        model.fit(x, y, sample_weight=usual / np.maximum(errors, usual / 100))
    return model.predict(new)


def _mask_last_columns(x: np.ndarray, count: int) -> np.ndarray:
    return np.arange(x.shape[1]) >= x.shape[1] - count
