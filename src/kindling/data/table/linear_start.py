"""A linear model of a table's encoded rows, to which a network adds its correction. No gradient changes it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

EMBEDDING_GAIN = 0.25  # about the size of a hidden unit, so that one output weighs as much as all units


class LinearStart(nn.Module):
    """`bias + numbers @ weight + the effects of all codes + residual_scale * correction`.

    A row starts with its numbers, and ends with its codes. Each category, and each text's words, has a vocabulary.
    `effects` has a block of rows per vocabulary, whose first row is zero and serves the code -1.
    """

    center: Tensor
    lower: Tensor
    upper: Tensor
    weight: Tensor
    bias: Tensor
    effects: Tensor
    vocabulary_sizes: Tensor
    code_offsets: Tensor
    residual_scale: Tensor

    def __init__(
        self, number_count: int, outputs: int, vocabularies: Sequence[tuple[int, int]], *, inference_only_count: int = 0
    ) -> None:
        """`vocabularies` has the size of each, and the number of input columns that hold its codes.

        The last `inference_only_count` codes are ignored in training. The words of a text can fit the classes of the
        training rows so well that they would leave the network no gradient.
        """
        super().__init__()
        sizes, column_counts = np.array(vocabularies, dtype=int).reshape(-1, 2).T
        offsets = np.cumsum(sizes + 1) - sizes
        self.number_count, self.code_count = number_count, int(column_counts.sum())
        self.training_code_count = self.code_count - inference_only_count
        for name in ("center", "lower", "upper"):
            self.register_buffer(name, torch.zeros(1, number_count))
        self.register_buffer("weight", torch.zeros(number_count, outputs))
        self.register_buffer("bias", torch.zeros(1, outputs))
        self.register_buffer("effects", torch.zeros(int((sizes + 1).sum()), outputs))
        self.register_buffer("residual_scale", torch.ones(1, 1))
        # These are floats, because weight averaging would round integers down.
        self.register_buffer("vocabulary_sizes", torch.tensor(sizes).float())
        self.register_buffer("code_offsets", torch.tensor(offsets.repeat(column_counts)).float()[None])

    def forward(self, x: Tensor, correction: Tensor) -> Tensor:  # [batch, columns], [batch, outputs]
        with torch.autocast(x.device.type, enabled=False):  # bf16 has too few digits for an output.
            outputs = self.bias
            if self.number_count:
                outputs = outputs + self.clamp_numbers(x) @ self.weight
            if code_count := self.training_code_count if self.training else self.code_count:
                indices = self.get_effect_indices(x)[:, :code_count]
                outputs = outputs + functional.embedding(indices, self.effects).sum(dim=1)
        if correction.ndim == 1:  # A user's network may return [batch] for one output.
            correction = correction.unsqueeze(-1)
        return outputs.addcmul(self.residual_scale, correction)

    def embed(self, x: Tensor, features: Tensor) -> Tensor:  # [batch, features + outputs]
        """Append the fit's outputs to the network's `features`, which describe only what the fit misses."""
        gain = features.shape[1] ** 0.5 * EMBEDDING_GAIN
        return torch.cat([features, gain * (self(x, torch.zeros_like(self.bias)) - self.bias)], dim=1)

    def estimate_code_effects(self, x: Tensor) -> Tensor:  # [batch, columns] -> [columns]
        """How far the outputs move if each code is replaced by that of another row."""
        effects = self.effects[self.get_effect_indices(x)]  # [batch, codes, outputs]
        changes = (effects.roll(1, dims=0) - effects).abs().amax(dim=2).mean(dim=0)
        return functional.pad(changes, (x.shape[1] - self.code_count, 0))

    def clamp_numbers(self, x: Tensor) -> Tensor:  # [batch, numbers]
        """The distances from `center`, within the bounds. A missing number is at the center."""
        return (x[:, : self.number_count] - self.center).nan_to_num().clamp(self.lower, self.upper)

    def get_effect_indices(self, x: Tensor) -> Tensor:  # [batch, codes]
        codes = x[:, x.shape[1] - self.code_count :]
        return (codes + self.code_offsets).round().long().clamp(0, len(self.effects) - 1)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """With `init_from`, vocabularies may have grown, and the source model may have had no linear start."""
        if prefix + "effects" not in state:
            state |= {prefix + name: tensor for name, tensor in self.named_buffers()}
            state |= {prefix + name: torch.zeros_like(getattr(self, name)) for name in ("weight", "bias", "effects")}
            state[prefix + "residual_scale"] = torch.ones_like(self.residual_scale)
        elif state[prefix + "effects"].shape[-2] < self.effects.shape[-2]:
            old_sizes = state[prefix + "vocabulary_sizes"].round().long()
            blocks = state[prefix + "effects"].split((old_sizes + 1).tolist())
            added = (self.vocabulary_sizes.long() - old_sizes).tolist()
            padded = [functional.pad(block, (0, 0, 0, count)) for block, count in zip(blocks, added, strict=True)]
            state[prefix + "effects"] = torch.cat(padded)
            state[prefix + "vocabulary_sizes"] = self.vocabulary_sizes
            state[prefix + "code_offsets"] = self.code_offsets
        super()._load_from_state_dict(state, prefix, *arguments)
