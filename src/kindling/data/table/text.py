"""Free text as a vector, and as the codes of its words. Vocabularies hold hashes, so that no word can be read.

The vector has the main directions of the n-gram counts, and optionally a pretrained model's embedding.
The codes are for the linear start, because that reduction can lose a decisive word.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
lazy from sklearn.preprocessing import normalize
lazy from sklearn.utils.extmath import randomized_svd

from kindling.data.table import sentences

UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"  # Thai, Japanese and Chinese have no spaces between words.
WORD = re.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})[\w\u0900-\u0dff])+|[^\w\s.,]")
MAX_CHARACTERS = 5000  # of one cell
MAX_NGRAMS = 8000
MAX_DIRECTIONS = 768
MAX_VALUES = 200_000_000  # in the vectors of all rows, which bounds memory
MAX_FITTED_ROWS = 20_000
LENGTH = 4.0  # of a typical vector, so that a text weighs as much as some scaled numbers do
MIN_WORD_SLOTS, MAX_WORD_SLOTS = 32, 512  # input columns for the codes of one cell's words and pairs
CHUNK_SIZE = 5000  # cells whose terms are in memory at once

Analyzer = Callable[[str], list[str]]  # from a cell to its terms


def split_words(cell: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", cell[:MAX_CHARACTERS]).casefold())


def list_ngrams(cell: str) -> list[str]:
    """Words, pairs of words, and runs of four letters, which let other forms and misspellings of a word count too."""
    words = split_words(cell)
    pairs = [f" {first} {second} " for first, second in itertools.pairwise(words)]
    runs = [f"<{word}>"[start : start + 4] for word in words for start in range(len(word) - 1)]
    return [f" {word} " for word in words] + pairs + runs


def list_words_and_pairs(cell: str) -> list[str]:
    """Each once, with the words first."""
    words = split_words(cell)
    return list(dict.fromkeys([*words, *map(" ".join, itertools.pairwise(words))]))


def hash_terms(terms: Sequence[str]) -> Tensor:
    return torch.from_numpy(pd.util.hash_array(np.array(terms, dtype=object)).view(np.int64))


def fit_ngrams(cells: pd.Series) -> dict[str, Any]:
    """Latent semantic analysis: TF-IDF of the commonest n-grams, reduced by a singular value decomposition."""
    sample = _sample_cells(cells)
    holders = _count_cells_per_term(sample, list_ngrams)[:MAX_NGRAMS]
    holders = holders[holders >= min(2, holders.max())]
    vocabulary = holders.index.tolist() or [""]
    weights = torch.tensor(np.log((1 + len(sample)) / (1 + holders.reindex(vocabulary, fill_value=0).to_numpy())) + 1)
    fitted = {"ngram_hashes": hash_terms(vocabulary), "weights": weights}
    size = max(1, min(MAX_DIRECTIONS, len(sample) // 8, MAX_VALUES // len(cells), len(vocabulary)))
    directions = randomized_svd(_compute_tfidf(sample, fitted), size, n_iter=2, random_state=0)[2]
    return fitted | {"directions": torch.tensor(directions.T).half()}


def fit_words(cells: pd.Series, column: dict[str, Any], max_terms: int) -> dict[str, Any]:
    """The vocabulary of words and pairs that repeat. One that `column` has already keeps its codes, and grows."""
    sample = _sample_cells(cells)
    counts = _count_cells_per_term(sample, list_words_and_pairs)
    terms = sorted(counts.index[counts > 1], key=lambda term: " " in term)[:max_terms]
    known = column.get("word_hashes", torch.empty(0, dtype=torch.long))
    hashes = torch.from_numpy(pd.unique(torch.cat([known, hash_terms(terms)]).numpy()))

    rows, _ = _find_terms(sample, list_words_and_pairs, hashes)
    longest = max(len(set(split_words(cell))) for cell in sample)
    slot_count = max(longest, np.quantile(np.bincount(rows, minlength=len(sample)), 0.95))
    slot_count = max(MIN_WORD_SLOTS, min(int(slot_count), MAX_WORD_SLOTS, MAX_VALUES // len(cells)))
    return {"word_hashes": hashes, "word_slots": column.get("word_slots", slot_count)}


def get_vector_size(column: dict[str, Any]) -> int:
    if "directions" not in column:  # The column is tokenized instead.
        return 0
    return column["directions"].shape[1] + (column["backbone"]["size"] if "backbone" in column else 0)


def compute_vectors(cells: pd.Series, column: dict[str, Any]) -> np.ndarray:
    """[cells, vector size]. A blank has no n-gram."""
    codes, distinct = pd.factorize(cells)
    parts = [_compute_tfidf(distinct, column) @ column["directions"].float().numpy()]
    if "backbone" in column:
        parts.append(sentences.embed_texts([cell[:MAX_CHARACTERS] for cell in distinct], column["backbone"]))
    return (LENGTH * np.hstack(parts))[codes]


def encode_words(cells: pd.Series, column: dict[str, Any]) -> np.ndarray:
    """float32 [cells, word slots]: the codes of each cell's words, then of its pairs, padded with -1."""
    rows, codes = _find_terms(cells, list_words_and_pairs, column["word_hashes"])
    slots = np.arange(len(rows)) - rows.searchsorted(rows)
    fits = slots < column["word_slots"]
    encoded = np.full((len(cells), column["word_slots"]), -1, dtype=np.float32)
    encoded[rows[fits], slots[fits]] = codes[fits]
    return encoded


def _sample_cells(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: len(cells) // MAX_FITTED_ROWS + 1]


def _count_cells_per_term(cells: pd.Series, analyze: Analyzer) -> pd.Series:
    """The commonest term comes first."""
    counts = pd.Series([term for cell in cells for term in set(analyze(cell))], dtype="str").value_counts()
    return counts.sort_index().sort_values(ascending=False, kind="stable")


def _find_terms(cells: Iterable[str], analyze: Analyzer, hashes: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The row and the index in `hashes` of each known term, in order of occurrence."""
    vocabulary, rows, codes = pd.Index(hashes.numpy()), [], []
    for number, chunk in enumerate(itertools.batched(cells, CHUNK_SIZE, strict=False)):
        terms = [analyze(cell) for cell in chunk]
        found = vocabulary.get_indexer(hash_terms(list(itertools.chain.from_iterable(terms))).numpy())
        owners = number * CHUNK_SIZE + np.arange(len(chunk)).repeat([len(cell_terms) for cell_terms in terms])
        rows.append(owners[found >= 0].astype(np.int32))
        codes.append(found[found >= 0].astype(np.int32))
    return np.concatenate(rows), np.concatenate(codes)


def _compute_tfidf(cells: Any, column: dict[str, Any]) -> Any:
    rows, codes = _find_terms(cells, list_ngrams, column["ngram_hashes"])
    shape = (len(cells), len(column["ngram_hashes"]))
    counts = sparse.csr_matrix((np.ones(len(rows), dtype=np.float32), (rows, codes)), shape)
    counts.data = 1 + np.log(counts.data)
    return normalize(counts.multiply(column["weights"].numpy()).astype(np.float32))
