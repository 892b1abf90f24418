"""The model that speech and translation share: a pretrained encoder-decoder, whose decoder learns to write a text.

The encoder stays frozen, so each sample is encoded once, and a checkpoint holds only the decoder's weights.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import transformers
from lightning import LightningModule
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from examples.pairs import Sample
from kindling import UserError
from kindling.core.files import write_csv

IGNORED = -100  # the label that transformers leaves out of the loss

transformers.logging.disable_progress_bar()


class Seq2Seq(LightningModule, ABC):
    """A subclass says how an input is encoded, and how a text is tokenized, generated and scored."""

    architecture: type[PreTrainedModel]
    metric: str
    tokenizer: Any

    def __init__(self, pretrained: str, lr: float) -> None:
        super().__init__()
        self.pretrained, self.lr = pretrained, lr
        self.network = self.load_pretrained().train()
        decoder = self.network.get_decoder().requires_grad_(True)
        decoder.get_input_embeddings().requires_grad_(False)  # They are tied to the output layer.
        self.strict_loading = False  # `state_dict` leaves out the frozen weights.
        self.states: dict[str, Tensor] = {}  # the encoder's, by source

    @abstractmethod
    def encode(self, input: Any) -> Tensor:
        """The encoder's states: [steps, width]."""

    @abstractmethod
    def tokenize(self, text: str) -> list[int]:
        """The tokens that the decoder should write."""

    @abstractmethod
    def generate(self, network: PreTrainedModel, **encoded: Any) -> Tensor:
        """The tokens that it does write: [batch, length]."""

    @abstractmethod
    def score(self, actual: list[str], predicted: list[str]) -> float: ...

    def load_pretrained(self) -> PreTrainedModel:
        try:  # Some models are stored in float16, which is too coarse to train in.
            network = self.architecture.from_pretrained(self.pretrained, dtype=torch.float32, use_kernels=False)
        except (OSError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise UserError(
                f"model.pretrained={self.pretrained} is no hub name or folder that loads: {reason}"
            ) from error
        return network.requires_grad_(False)

    @torch.no_grad()
    def encoded(self, batch: list[Sample]) -> dict[str, Any]:
        self.network.get_encoder().eval()  # Its cached states must be free of dropout.
        for sample in batch:
            if sample["source"] not in self.states:
                self.states[sample["source"]] = self.encode(sample["input"]).cpu()
        states = [self.states[sample["source"]] for sample in batch]
        padded = pad_sequence(states, batch_first=True)  # [batch, steps, width]
        mask = pad_sequence([torch.ones(len(each), dtype=torch.long) for each in states], batch_first=True)
        return {"encoder_outputs": BaseModelOutput(padded.to(self.device)), "attention_mask": mask.to(self.device)}

    def loss(self, batch: list[Sample]) -> Tensor:
        tokens = [torch.tensor(self.tokenize(sample["actual"])) for sample in batch]
        labels = pad_sequence(tokens, batch_first=True, padding_value=IGNORED).to(self.device)
        return self.network(**self.encoded(batch), labels=labels, use_cache=False).loss

    def write(self, network: PreTrainedModel, batch: list[Sample]) -> list[str]:
        tokens = self.generate(network, **self.encoded(batch))
        return [text.strip() for text in self.tokenizer.batch_decode(tokens.tolist(), skip_special_tokens=True)]

    def training_step(self, batch: list[Sample]) -> Tensor:
        loss = self.loss(batch)
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=len(batch))
        return loss

    def validation_step(self, batch: list[Sample]) -> None:
        self.log("val/loss", self.loss(batch), batch_size=len(batch), sync_dist=True, prog_bar=True)

    def on_test_start(self) -> None:
        self.baseline = self.load_pretrained().to(self.device)
        self.tested: list[pd.DataFrame] = []

    def test_step(self, batch: list[Sample]) -> None:
        texts = {"before": self.write(self.baseline, batch), "predicted": self.write(self.network, batch)}
        self.tested.append(pd.DataFrame(batch, columns=["row", "source", "actual"]).assign(**texts))

    def on_test_epoch_end(self) -> None:
        """Both metrics are ratios over all texts, and no means of batches."""
        tested = pd.concat(self.tested)
        actual = list(tested["actual"])
        self.log(f"test/{self.metric}", self.score(actual, list(tested["predicted"])))
        self.log(f"test/{self.metric}_pretrained", self.score(actual, list(tested["before"])))
        write_csv(tested, Path(self.trainer.default_root_dir) / "predictions.csv")

    def predict_step(self, batch: list[Sample]) -> dict[str, list[str]]:
        texts = self.write(self.network, batch)
        self.states.clear()  # A new sample comes only once.
        return {"source": [sample["source"] for sample in batch], "predicted": texts}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW([p for p in self.parameters() if p.requires_grad], lr=self.lr, fused=True)

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}
