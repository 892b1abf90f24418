"""The equation of a linear model in the data's units, derived from its predictions for perturbed inputs."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from kindling.core.data import Data
from kindling.core.split import Indices
from kindling.runs.model import Model

SAMPLE_COUNT = 300  # They give each input's reference value and spread, and verify the equation.
MAX_TERMS, CHUNK_SIZE = 6000, 500  # Each term costs one prediction.
TOLERANCE = 1e-3  # of the predictions' size


@dataclass(frozen=True)
class Term:
    name: str
    weight: float
    spread: float  # the standard deviation of what the weight multiplies
    lag: int | None

    @property
    def effect(self) -> float:
        """How far it usually moves the prediction."""
        return self.weight * self.spread


@dataclass(frozen=True)
class Equation:
    output: str
    intercept: float
    terms: list[Term]
    digits: int  # Inputs far from zero, such as years, need more for the equation to reproduce the predictions.

    def format_number(self, value: float, sign: str = "") -> str:
        if abs(value) >= 10 ** (self.digits - 1):
            return f"{value:{sign},.0f}"
        return f"{value:{sign}z#.{self.digits}g}"

    def get_largest_terms(self, count: int) -> list[Term]:
        return sorted(self.terms, key=lambda term: -abs(term.effect))[:count]

    def format_text(self, max_terms: int = 8) -> str:
        terms = self.terms if len(self.terms) <= max_terms + 1 else self.get_largest_terms(max_terms)
        parts = [self.format_number(self.intercept)]
        parts += [
            f"{'-' if term.weight < 0 else '+'} {self.format_number(abs(term.weight))}·{term.name}" for term in terms
        ]
        if len(terms) < len(self.terms):
            parts.append(f"+ {len(self.terms) - len(terms):,} smaller terms")
        return f"{self.output} = {' '.join(parts)}"


def find_equations(model: Model, data: Data, train: Indices) -> list[Equation]:
    """One per output. There are none unless they reproduce the model's predictions for the samples `train`."""
    if not 0 < sum(max(1, len(named_input.levels)) for named_input in data.encoder.get_named_inputs()) <= MAX_TERMS:
        return []
    indices = np.random.default_rng(0).permutation(train)[:SAMPLE_COUNT]
    # A mean of probabilities is not linear in its log-odds, but each of its members is.
    first_member = model.select_member(0)
    return _probe_model(model, data, indices) or _probe_model(first_member, data, indices, " of the first member")


def _probe_model(model: Model, data: Data, indices: Indices, suffix: str = "") -> list[Equation]:
    inputs = data.encoder.get_named_inputs()
    x = data.inputs[indices].cpu()
    numeric = torch.tensor([not named_input.levels for named_input in inputs])
    reference = x.nanmean(dim=0).nan_to_num().where(numeric, x.mode(dim=0).values)
    x = x.where(~x.isnan() & (numeric | (x >= 0)), reference)  # No term stands for a blank number or an unknown level.
    spread = x.std(dim=0, correction=0)

    # A probe is the reference sample with one change: a number grows by a step, or a category takes another level.
    columns = np.repeat(np.arange(len(inputs)), [max(1, len(named_input.levels)) for named_input in inputs])
    codes = torch.cat([torch.arange(max(1, len(named_input.levels))) for named_input in inputs])
    is_number, start = numeric[columns], reference[columns]
    changed = (start + spread.where(spread > 0, 1)[columns]).where(is_number, codes)
    steps = (changed - start).where(is_number, 1).double().numpy()
    features = (x[:, columns] - start).where(is_number, x[:, columns] == codes).double().numpy()  # [rows, terms]

    def predict_outputs(samples: torch.Tensor) -> dict[str, np.ndarray]:
        return model.target.get_linear_outputs(model.predict_inputs(samples, data, np.resize(indices, len(samples))))

    probed = []
    for part in torch.arange(len(columns)).split(CHUNK_SIZE):
        probes = reference.repeat(len(part), 1)
        probes[torch.arange(len(part)), columns[part.numpy()]] = changed[part]
        probed.append(predict_outputs(probes))

    scales = np.array([named_input.scale for named_input in inputs])[columns]
    origins = np.array(
        [0 if item.levels else item.decode_values(float(reference[index])) for index, item in enumerate(inputs)]
    )[columns]
    spreads = features.std(axis=0) * scales
    distance = np.max(np.abs(origins[spreads > 0]) / spreads[spreads > 0], initial=1)
    digits = min(4 + int(math.log10(distance)), 8)
    names = [
        name
        for named_input in inputs
        for name in [f"[{named_input.name} = {level}]" for level in named_input.levels] or [named_input.name]
    ]
    lags = [inputs[column].lag for column in columns]

    equations, reference_outputs = [], predict_outputs(reference[None])
    for output, predicted in predict_outputs(x).items():
        weights = (np.concatenate([part[output] for part in probed]) - reference_outputs[output][0]) / steps
        effects = features @ weights
        # Predictions may stop at a floor of zero, and extreme probabilities lose their digits.
        agrees = np.abs(reference_outputs[output] + effects - predicted) <= TOLERANCE * np.abs(effects).max()
        if not (agrees | (predicted == 0)).mean() > 0.9:
            return []
        weights /= scales
        terms = [
            Term(names[index], weights[index], spreads[index], lags[index])
            for index in np.flatnonzero(changed != start)
        ]
        equations.append(Equation(output + suffix, reference_outputs[output][0] - weights @ origins, terms, digits))
    return equations
