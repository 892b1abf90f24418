"""The linear baseline of a table with text. It reads the unreduced n-grams, so it shows what a reduction loses."""

import itertools
from contextlib import suppress
from typing import Any

import numpy as np
lazy from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from kindling.core.plugin import Baseline
from kindling.core.split import Indices
from kindling.data import baselines
from kindling.data.table import text
from kindling.data.table.columns import Column, list_slots
from kindling.data.table.data import TableData
from kindling.targets.metrics import get_base_metric

MAX_WEIGHTS = 500_000  # n-grams times outputs, where that allows more than text.MAX_NGRAMS


def create_ngram_baseline(data: TableData, columns: list[Column], metric: str) -> Baseline:
    numbers, categories = list_slots(columns)
    names = [slot[0] for slot in (*numbers, *categories)]
    is_kept = np.ones(len(names), dtype=bool)
    for column in columns:
        if "directions" in column:  # The n-grams replace all but the first direction.
            start = names.index(column["name"])
            is_kept[start + 1 : start + column["directions"].shape[1]] = False
    positions = np.flatnonzero(is_kept)
    vector_count = sum(part == "text" for _, part in numbers) - int((~is_kept).sum())
    levels = [count for *_, count in categories]
    max_ngrams = max(text.MAX_NGRAMS, MAX_WEIGHTS // data.target.outputs)

    median = get_base_metric(metric) == "mae"

    def get_columns(rows: Indices) -> np.ndarray:
        return data.inputs[rows].numpy()[:, positions].astype(np.float32)

    def predict(train: Indices, test: Indices) -> np.ndarray:
        counts = []
        for cells, (vectorizer, weight) in itertools.product(data.texts.values(), _make_vectorizers(max_ngrams)):
            with suppress(ValueError):  # No term occurs in two rows.
                fitted = vectorizer.fit_transform(cells.iloc[train])
                counts.append((weight * fitted, weight * vectorizer.transform(cells.iloc[test])))
        return baselines.fit_and_predict(
            data, get_columns, levels, vector_count, median, "linear", train, test, sparse_columns=counts
        )

    return Baseline("linear model on n-grams", predict, baselines.MAX_ROWS)


def _make_vectorizers(max_terms: int) -> list[tuple[Any, float]]:
    """Each with its weight. TF-IDF dilutes a short word, which has few n-grams, so words get indicators too."""
    return [
        (TfidfVectorizer(analyzer=text.list_ngrams, min_df=2, max_features=max_terms, sublinear_tf=True), text.LENGTH),
        (CountVectorizer(analyzer=text.split_words, min_df=2, max_features=max_terms, binary=True), 1.0),
    ]
