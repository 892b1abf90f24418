"""The data of a task that predicts nothing. No test sample, and no sample with the same inputs, is trained on."""

from dataclasses import replace

import numpy as np

from kindling.core.data import Data
from kindling.core.plugin import Source
from kindling.core.split import Indices, Split
from kindling.evaluation.splits import get_encoder_indices


def encode_for_pretraining(source: Source, splits: list[Split]) -> Data:
    """The encoder is fitted on the unlabelled samples too."""
    merged_splits = [replace(split, train=np.union1d(split.train, split.unlabelled)) for split in splits]
    return source.encode_for_pretraining(get_encoder_indices(source.samples, merged_splits))


def exclude_test_inputs(data: Data, split: Split) -> Split:
    """Otherwise, a run with `init_from` could not score the test samples whose inputs occur again."""
    is_test = np.isin(data.identity, data.identity[split.test])

    def exclude(indices: Indices) -> Indices:
        return indices[~is_test[indices]]

    return replace(split, train=exclude(split.train), unlabelled=exclude(split.unlabelled))
