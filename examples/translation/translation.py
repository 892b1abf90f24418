"""Fine-tune T5 on pairs of sentences, and translate new ones."""

from pathlib import Path
from typing import Any

import sacrebleu
import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedModel, T5ForConditionalGeneration

from examples.pairs import Pairs
from examples.sequences import Seq2Seq
from kindling import UserError

LONGEST = 512  # T5 has seen no text of more tokens.


class Sentences(Pairs):
    compared = "source"

    def load(self, source: str, folder: Path) -> str:
        return source

    def new_sources(self, path: Path) -> list[str]:
        try:
            lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        except (UnicodeDecodeError, IsADirectoryError) as error:
            raise UserError(f"{path} is no UTF-8 text. Save it as that, with one sentence per line.") from error
        if not lines:
            raise UserError(f"{path} is empty. Expected one sentence per line.")
        return lines


class Translator(Seq2Seq):
    architecture = T5ForConditionalGeneration
    metric = "chrf"

    def __init__(self, pretrained: str, prompt: str, lr: float) -> None:
        super().__init__(pretrained, lr)
        self.save_hyperparameters()
        self.tokenizer = AutoTokenizer.from_pretrained(pretrained, trust_remote_code=False)

    def encode(self, input: str) -> Tensor:
        tokens = torch.tensor([self.tokenize(f"{self.hparams.prompt}: {input}")], device=self.device)
        return self.network.get_encoder()(tokens).last_hidden_state[0]

    def tokenize(self, text: str) -> list[int]:
        tokens = self.tokenizer(text).input_ids
        if len(tokens) > LONGEST:
            raise UserError(f"{text[:60]!r}... has {len(tokens)} tokens. Cut it into pieces of {LONGEST} at most.")
        if tokens.count(self.tokenizer.unk_token_id) > len(tokens) / 3:
            raise UserError(f"The model lacks the letters of {text[:60]!r}. Choose another model.pretrained.")
        return tokens

    def generate(self, network: PreTrainedModel, **encoded: Any) -> Tensor:
        return network.generate(**encoded, max_new_tokens=3 * encoded["attention_mask"].shape[1])

    def score(self, actual: list[str], predicted: list[str]) -> float:
        """chrF, the overlap of character n-grams, from 0 to 100."""
        return sacrebleu.corpus_chrf(predicted, [actual]).score
