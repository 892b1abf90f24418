"""The linear, sigmoid and ReLU networks."""

from typing import Annotated

import torch
from torch import Tensor, nn

from kindling.core.rules import FractionOrZero, NonNegativeInt, PositiveInt, one_of
from kindling.networks.embeddings import create_embedding
from kindling.networks.initialization import initialize_from_inputs

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid}


class MLP(nn.Module):
    """`depth` hidden layers of `width` units, then a linear head. `configs/model/relu.yaml` explains the arguments."""

    preset = "mlp"  # selects the defaults that were tuned for this network
    flattens = True  # `inputs` counts all values of an image, and not its channels.

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        width: PositiveInt = 128,
        depth: NonNegativeInt = 3,
        activation: Annotated[str, one_of(*ACTIVATIONS)] = "relu",
        dropout: FractionOrZero = 0.0,
        embedding: NonNegativeInt | None = None,
        bins: NonNegativeInt | None = None,
        frequency: float = 1.0,
        numbers: int = 0,
        skip: bool = False,
    ) -> None:
        super().__init__()
        self.skip = skip and depth > 0
        self.body = nn.Sequential()
        features = inputs
        if embedding and numbers:
            self.body.append(create_embedding(inputs, numbers, embedding, bins=bins, frequency=frequency))
            features += numbers * embedding
        for _ in range(depth):
            self.body.append(nn.Linear(features, width))
            self.body.append(ACTIVATIONS[activation]())
            if dropout:
                self.body.append(nn.Dropout(dropout))
            features = width
        self.head = nn.Linear(features + inputs * self.skip, outputs)
        nn.init.zeros_(self.head.weight[:, features if depth else 0 :])  # A linear part has no symmetry to break.

    def adapt(self, x: Tensor) -> None:
        """Called once before training, with a sample of the scaled inputs."""
        initialize_from_inputs(self.body, self.head, x)

    def forward(self, x: Tensor) -> Tensor:  # [batch, inputs] -> [batch, outputs]
        x = x.flatten(1)
        hidden = self.body(x)
        if self.skip:
            hidden = torch.cat([hidden, x], dim=1)
        with torch.autocast(x.device.type, enabled=False):  # The three digits of bf16 are too few for an output.
            return self.head(hidden.to(x.dtype))
