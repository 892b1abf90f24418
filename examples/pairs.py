"""The data that speech and translation share: a table of sources, each with the text that the model should write."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lightning import LightningDataModule
from sklearn.cluster import DBSCAN
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.utils.data import DataLoader

from kindling import UserError
from kindling.data.sheet import Format, Sheet

NEAR = 0.6  # the cosine similarity of letter triples from which two texts count as near copies

Sample = dict[str, Any]  # `source` names it and `input` is what the encoder gets. With a target: `row` and `actual`.

log = logging.getLogger(__name__)


class Pairs(LightningDataModule, ABC):
    """A batch is a list of samples, as their lengths differ."""

    compared: str  # Near copies are sought in this part of a sample: "source" or "actual".

    def __init__(
        self,
        *,
        path: str,
        source: str,
        target: str,
        encoding: str = "utf-8",
        batch_size: int = 8,
        test: float = 0.3,
        validation: float = 0.1,
        seed: int = 0,
        input: str | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.samples: list[Sample] = []

    @abstractmethod
    def load(self, source: str, folder: Path) -> Any:
        """The encoder's input. A file's name is relative to `folder`."""

    @abstractmethod
    def new_sources(self, path: Path) -> list[str]:
        """What `data.input` holds."""

    def setup(self, stage: str) -> None:
        if stage == "predict" or self.samples:
            return
        self.samples = self.read_table()
        texts = [sample[self.compared] for sample in self.samples]
        parts = split(texts, test=self.hparams.test, validation=self.hparams.validation, seed=self.hparams.seed)
        self.train_set, self.val_set, self.test_set = ([self.samples[row] for row in rows] for rows in parts)
        log.info("%d samples to train on, %d to validate on and %d to test.", *map(len, parts))

    def read_table(self) -> list[Sample]:
        path, columns = Path(self.hparams.path).expanduser(), [str(self.hparams.source), str(self.hparams.target)]
        sheet = Sheet.read(path, Format(header=True, encoding=self.hparams.encoding), expect=columns)
        for name in columns:
            if (blank := sheet.text(name).isna()).any():
                raise UserError(f"{sheet.where(blank.argmax())}: {name} is empty. Fill or delete that row.")
        samples = []
        for row, (source, actual) in enumerate(zip(*map(sheet.text, columns), strict=True)):
            try:
                samples.append(
                    {"row": row, "source": source, "actual": actual, "input": self.load(source, path.parent)}
                )
            except UserError as error:
                raise UserError(f"{sheet.where(row)}: {error}") from error
        return samples

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.train_set, batch_size=self.hparams.batch_size, shuffle=True, collate_fn=list)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.val_set, batch_size=self.hparams.batch_size, collate_fn=list)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.test_set, batch_size=self.hparams.batch_size, collate_fn=list)

    def predict_dataloader(self) -> DataLoader:
        if self.hparams.input is None:
            raise UserError("Give data.input=FILE, with what to predict.")
        path = Path(str(self.hparams.input)).expanduser()
        if not path.exists():
            raise UserError(f"data.input: there is no {path}.")
        samples = [{"source": source, "input": self.load(source, Path())} for source in self.new_sources(path)]
        return DataLoader(samples, batch_size=self.hparams.batch_size, collate_fn=list)

    def state_dict(self) -> dict[str, str]:
        """A hash of the samples, so that a run does not resume on other data."""
        total = hashlib.sha256()
        for sample in self.samples:
            total.update(np.asarray(sample["input"]).tobytes() + sample["actual"].encode())
        return {"hash": total.hexdigest()}

    def load_state_dict(self, state_dict: dict[str, str]) -> None:
        if self.samples and state_dict != self.state_dict():
            raise UserError(f"{self.hparams.path} has changed since the run began. Restore it, or start a new run.")


def split(texts: Sequence[str], *, test: float, validation: float, seed: int) -> list[np.ndarray]:
    """Training, validation and test rows. Near copies stay on one side, or the score would reward memorising."""
    triples = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(texts)
    group = DBSCAN(eps=1 - NEAR, min_samples=1, metric="cosine").fit_predict(triples)
    order = np.random.default_rng(seed).permutation(group.max() + 1)
    ends = np.cumsum([max(1, round(share * len(order))) for share in (test, validation)])
    if ends[-1] >= len(order):
        raise UserError(
            f"The data has {len(order)} distinct texts, and none is left to train on. Add rows, or lower "
            "data.test and data.validation."
        )
    return [np.flatnonzero(np.isin(group, chosen)) for chosen in reversed(np.split(order, ends))]
