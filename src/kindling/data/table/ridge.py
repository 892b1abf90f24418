"""Ridge regression on a sparse design matrix, with a cross-validated penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

FOLD_COUNT = 5
PENALTIES = (1e5, 1e4, 1e3, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 1e-3)
MAX_DIRECT_COLUMNS = 600  # A wider design is solved by conjugate gradients.
MIN_HELD_OUT_ROWS = 1000  # Conjugate gradients solve only as many folds as hold this many rows.
MAX_ITERATIONS = 40
DENSE_SHARE = 0.1  # Above this share of nonzero values, a dense product is faster.
TOLERANCE = 1e-4  # of the squared residual of the normal equations, relative to their right-hand side
MIN_IMPROVEMENT = 0.002  # of the held-out error, for a smaller penalty to count as better

Solver = Callable[[float], np.ndarray]  # from a penalty to the weights [columns, outputs]


@dataclass(frozen=True)
class RidgeFit:
    weights: np.ndarray  # [columns, outputs]
    held_out_rows: np.ndarray
    held_out_predictions: np.ndarray  # [held-out rows, outputs]
    error: float  # their mean squared error, over that of predicting zero


def fit_ridge(design: Any, targets: np.ndarray, folds: np.ndarray) -> RidgeFit:
    """`design` is a sparse [rows, columns] whose last column is the intercept. `folds` has each row's fold."""
    is_direct = design.shape[1] <= MAX_DIRECT_COLUMNS
    held_out = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    if is_direct:
        design = design.toarray()
        solvers, solve = _make_direct_solvers(design, targets, held_out)
    else:
        held_out = held_out[: np.cumsum([len(rows) for rows in held_out]).searchsorted(MIN_HELD_OUT_ROWS) + 1]
        kept = [np.flatnonzero(folds != folds[rows[0]]) for rows in held_out]
        solvers = [_make_iterative_solver(design[rows], targets[rows]) for rows in kept]
        solve = _make_iterative_solver(design, targets)

    rows = np.concatenate(held_out)
    parts = [design[fold_rows] for fold_rows in held_out]
    least_error, best_penalty, best_predictions = np.inf, PENALTIES[0], np.zeros_like(targets[rows])
    for penalty in PENALTIES:
        predictions = np.concatenate([part @ solver(penalty) for part, solver in zip(parts, solvers, strict=True)])
        error = np.mean((predictions - targets[rows]) ** 2)
        if error < least_error:
            least_error, best_penalty, best_predictions = error, penalty, predictions
        elif not is_direct and error > (1 + MIN_IMPROVEMENT) * least_error:
            break
    relative_error = float(least_error / max(np.mean(targets[rows] ** 2), 1e-30))
    return RidgeFit(solve(best_penalty), rows, best_predictions, relative_error)


def fit_ridge_per_column(design: Any, targets: np.ndarray, folds: np.ndarray) -> RidgeFit:
    """Each column of `targets` gets its own penalty, and ignores its NaN rows. `error` is the largest of theirs."""
    weights, errors = np.zeros((design.shape[1], targets.shape[1])), np.ones(targets.shape[1])
    for index, values in enumerate(targets.T):
        known = np.flatnonzero(~np.isnan(values))
        if len(np.unique(folds[known])) > 1:
            fit = fit_ridge(design[known], values[known, None], folds[known])
            weights[:, index], errors[index] = fit.weights[:, 0], fit.error
    return RidgeFit(weights, np.empty(0, dtype=int), np.empty((0, targets.shape[1])), float(errors.max()))


def _get_penalty_mask(column_count: int) -> np.ndarray:
    return np.r_[np.ones(column_count - 1), 1e-9]  # The intercept is not penalized.


def _make_direct_solvers(
    design: np.ndarray, targets: np.ndarray, held_out: list[np.ndarray]
) -> tuple[list[Solver], Solver]:
    """A solver without each fold, and one for all rows."""
    mask = _get_penalty_mask(design.shape[1])

    def make_solver(gram: np.ndarray, moments: np.ndarray) -> Solver:
        jitter = 1e-10 * gram.diagonal()  # It keeps collinear columns positive definite after rounding.

        def solve(penalty: float) -> np.ndarray:
            factor = linalg.cho_factor(gram + np.diag(penalty * mask + jitter), check_finite=False)
            return linalg.cho_solve(factor, moments, check_finite=False)

        return solve

    parts = [design[rows] for rows in held_out]
    grams = np.stack([part.T @ part for part in parts])
    moments = np.stack([part.T @ targets[rows] for part, rows in zip(parts, held_out, strict=True)])
    solvers = [
        make_solver(np.delete(grams, fold, axis=0).sum(axis=0), np.delete(moments, fold, axis=0).sum(axis=0))
        for fold in range(len(held_out))
    ]
    return solvers, make_solver(grams.sum(axis=0), moments.sum(axis=0))


def _make_iterative_solver(design: Any, targets: np.ndarray) -> Solver:
    """Conjugate gradients with a diagonal preconditioner. Each call starts from the previous solution."""
    design = design.astype(np.float32)
    squares = design.power(2).sum(axis=0)[:, None]
    if design.nnz > DENSE_SHARE * np.prod(design.shape):
        design = design.toarray()
    moments = design.T @ targets.astype(np.float32)
    mask = _get_penalty_mask(design.shape[1]).astype(np.float32)[:, None]
    weights = np.zeros_like(moments)

    def solve(penalty: float) -> np.ndarray:
        ridge = penalty * mask
        preconditioner = 1 / (squares + ridge)
        threshold = TOLERANCE * np.vdot(moments, preconditioner * moments)
        residual = moments - design.T @ (design @ weights) - ridge * weights
        direction = preconditioner * residual
        norms = np.einsum("co,co->o", residual, direction)
        for _ in range(MAX_ITERATIONS):
            if norms.sum() <= threshold:
                break
            product = design.T @ (design @ direction) + ridge * direction
            step = norms / np.einsum("co,co->o", direction, product).clip(1e-30)
            weights[:] += step * direction
            residual -= step * product
            preconditioned = preconditioner * residual
            previous_norms, norms = norms, np.einsum("co,co->o", residual, preconditioned)
            direction = preconditioned + norms / previous_norms.clip(1e-30) * direction
        return weights.copy()

    return solve
