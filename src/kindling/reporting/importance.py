"""Which inputs matter: how much the test error grows when one of them is shuffled among the samples."""

import numpy as np
import torch
from torch import Tensor

from kindling.core.member import Member, count_weights
from kindling.networks.scaling import LEVEL_VALUES
from kindling.reporting.canvas import Picture
from kindling.reporting.result import DataResult
from kindling.targets.metrics import format_score, get_metric_title

MAX_INPUTS = 20
MIN_SAMPLES, MAX_SAMPLES = 100, 1000
MAX_MULTIPLICATIONS = 3e9  # It sets the number of samples, within those two bounds.


def draw_input_importance(result: DataResult) -> list[Picture]:
    data, model, test = result.model_data, result.models[0], result.splits[0].test
    groups = data.encoder.get_input_groups()
    if not result.evaluation or data.has_cached_features or len(groups) < 2 or len(test) < 2:
        return []
    inputs, metric = len(groups), data.target.get_importance_metric(result.evaluation.metric)
    weights = sum(map(count_weights, model.members))
    samples = int(np.clip(MAX_MULTIPLICATIONS / weights / min(inputs, MAX_INPUTS), MIN_SAMPLES, MAX_SAMPLES))
    indices = np.random.default_rng(0).permutation(test)[:samples]
    x = data.inputs[indices].cpu()

    def compute_error(shuffled: list[int]) -> float:
        changed = x.clone()
        changed[:, shuffled] = x[:, shuffled].roll(1, dims=0)  # The rows are in random order.
        predictions = model.predict_inputs(changed, data, indices)
        return data.target.compute_quick_scores(data.targets[indices], predictions)[metric]

    caption = (
        f"How much the {get_metric_title(metric)} grows when one input is shuffled among {len(indices):,} test "
        "samples. This shows what the network relies on, not what causes what. Inputs that stand in for each other "
        "share the credit."
    )
    if result.settings.data.get("center"):
        caption += " Lags count as distances from their window's level, which is left in place."
    if inputs > MAX_INPUTS:
        effect = _estimate_effects(model.members[0], x)
        groups = dict(sorted(groups.items(), key=lambda group: -effect[group[1]].sum())[:MAX_INPUTS])
        caption += f" Of {inputs:,} inputs, these are the {MAX_INPUTS} that the network reacts to most."
    base_error = compute_error([])
    growths = sorted(((compute_error(columns) - base_error, name) for name, columns in groups.items()), reverse=True)
    bars = [
        (name, format_score(metric, growth, "+"), growth / growths[0][0] if growth > 0 else 0)
        for growth, name in growths
    ]
    return [Picture("Which inputs matter", caption, wide=True, bars=bars)]


def _estimate_effects(member: Member, x: Tensor) -> np.ndarray:
    """Roughly how far shuffling each column would move the outputs, from one gradient for all columns together."""
    scaler = member.scaler
    x = x.to(member.center.device)
    scaled = scaler(x).detach().requires_grad_()  # numbers, then one-hot columns, then embeddings
    # cuDNN has no gradient for an LSTM in eval mode.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        outputs = member.eval().network(scaled)
        raw = x.clone().requires_grad_()
        if member.shortcut:
            outputs = member.shortcut(raw, outputs)
        slope, raw_slope = torch.autograd.grad(outputs.amax(dim=1).sum(), [scaled, raw], materialize_grads=True)
    effect = (slope * (scaled.roll(1, dims=0) - scaled)).detach().abs().mean(dim=0).cpu().numpy()
    one_hot = scaler.get_buffer("column").long().cpu().numpy()
    embedded = np.repeat([embedding.column for embedding in getattr(scaler, "embeddings", ())], LEVEL_VALUES)
    columns = np.r_[np.arange(len(effect) - len(one_hot) - len(embedded)), one_hot, embedded].astype(int)
    effect = np.bincount(columns, weights=effect, minlength=x.shape[1])
    effect += (raw_slope * (x.roll(1, dims=0) - x)).nan_to_num().abs().mean(dim=0).cpu().numpy()
    if estimate_code_effects := getattr(member.shortcut, "estimate_code_effects", None):  # Codes have no gradient.
        effect += estimate_code_effects(x).cpu().numpy()
    return effect
