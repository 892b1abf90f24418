"""How a table's rows become tensors, in training and for new files."""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.core.hashing import hash_rows
from kindling.core.plugin import Baseline, Encoder, Input
from kindling.core.split import Indices
from kindling.data import baselines
from kindling.data.sheet import Sheet, labels, normalize_name
from kindling.data.sheet.new_targets import read_new_targets
from kindling.data.table import deduplication, migration, text
from kindling.data.table.checks import describe_unfamiliar_cells
from kindling.data.table.columns import Column, encode_columns, list_slots, read_column
from kindling.data.table.data import TableData
from kindling.data.table.linear_start import LinearStart
from kindling.data.table.ngram_baseline import create_ngram_baseline
from kindling.networks.scaling import Scaler
from kindling.targets.classification import ClassificationTarget
from kindling.targets.multi_label import MultiLabelTarget

PARTS = {  # of a table's column
    "value": "The number minus offset, subtracted in float64. NaN if blank. A date's number is its wall-clock time "
    "in days since 1970-01-01, with fractions.",
    "code": "The 0-based position of the text in levels, or -1. First apply Unicode NFKC and case folding, trim and "
    "collapse white space, and write 3.0 as 3. A blank is the empty text. A text in cased stays as it is. "
    "An entry of levels or cased such as sha256:0123 matches the text whose UTF-8 bytes have a SHA-256 that starts "
    "with those hexadecimal digits.",
    "blank": "0 if the cell is blank, else -1.",
    "day of year": "The date's number % 365.2425, never negative. NaN if blank.",
    "hour": "The time of day in hours, with fractions. NaN if blank.",
    "weekday": "Monday is 0. -1 if blank.",
}
WEEKDAYS = list(calendar.day_name)
LEARNED = {"value": ["offset"], "code": ["levels", "cased"]}


@dataclass(kw_only=True)
class TableEncoder(Encoder):
    columns: list[Column]
    clip: bool
    format: dict[str, Any]  # how the training file was written; it settles what a new file leaves open
    one_hot: int = 250  # A category with more levels gets a learned embedding.
    id: str | None = None  # the column that predictions carry
    repeats: deduplication.Repeats | None = None
    linear_start: bool = False

    @classmethod
    def upgrade_checkpoint(cls, content: dict[str, Any]) -> None:
        migration.upgrade_checkpoint(content)

    @property
    def word_columns(self) -> list[Column]:
        """The text columns whose word codes follow the slots of `layout` in an encoded row."""
        return [column for column in self.columns if "word_hashes" in column]

    @property
    def classes(self) -> list[str]:
        return self.target.classes if isinstance(self.target, ClassificationTarget) else []

    def create_scaler(self) -> Scaler:
        numbers, categories = list_slots(self.columns)
        vectors = sum(part == "text" for _, part in numbers)
        added_by_name = {column["name"]: column.get("added_levels", 0) for column in self.columns}
        added = [added_by_name[name] for name, *_ in categories]
        levels = [count - added_by_name[name] for name, _, count in categories]
        return Scaler(
            len(numbers) - vectors, levels, clip=self.clip, vectors=vectors, one_hot=self.one_hot, added_levels=added
        )

    def create_shortcut(self) -> LinearStart | None:
        if not self.linear_start:
            return None
        numbers, categories = list_slots(self.columns)
        vocabularies = [(count, 1) for *_, count in categories]
        vocabularies += [(len(column["word_hashes"]), column["word_slots"]) for column in self.word_columns]
        if not isinstance(self.target, ClassificationTarget | MultiLabelTarget):
            return LinearStart(len(numbers), self.target.outputs, vocabularies)
        # A fit on the vectors of text would cost as much as the training, and the words say as much about a class.
        number_count = sum(part != "text" for _, part in numbers)
        word_count = sum(column["word_slots"] for column in self.word_columns)
        return LinearStart(number_count, self.target.outputs, vocabularies, inference_only_count=word_count)

    def list_additions(self) -> dict[str, str]:
        additions = {"a linear fit to start from": "data.linear_start=false"} if self.linear_start else {}
        return additions | ({"soft clipping of outliers": "data.clip=false"} if self.clip else {})

    def get_input_groups(self) -> dict[str, list[int]]:
        names = [slot[0] for slots in list_slots(self.columns) for slot in slots]
        names += [column["name"] for column in self.word_columns for _ in range(column["word_slots"])]
        groups: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            groups.setdefault(name, []).append(position)
        return groups

    def get_named_inputs(self) -> list[Input]:
        if self.word_columns:  # A slot holds another word in each row.
            return []
        columns, (numbers, categories) = {column["name"]: column for column in self.columns}, list_slots(self.columns)
        inputs = []
        for position, (name, part) in enumerate(numbers):
            if part == "value":
                since = " in days since 1970" if columns[name]["kind"] == "date" else ""
                inputs.append(Input(name + since, offset=columns[name]["offset"]))
            else:
                inputs.append(Input(f"{name}, text feature {position}" if part == "text" else f"{name}, {part}"))
        for name, part, _ in categories:
            levels = {"weekday": WEEKDAYS, "blank": [""]}.get(part) or columns[name]["levels"]
            inputs.append(Input(name, levels=[level or "blank" for level in levels]))
        return inputs

    def create_baselines(self, data: Data, metric: str) -> dict[str, Baseline]:
        assert isinstance(data, TableData)
        numbers, categories = list_slots(self.columns)
        width, levels = len(numbers) + len(categories), [count for *_, count in categories]

        def get_columns(rows: Indices) -> np.ndarray:
            return data.inputs[rows].numpy()[:, :width]

        vectors = self.create_scaler().vectors
        learners = baselines.create_learned_baselines(data, get_columns, levels, width, vectors=vectors, metric=metric)
        if data.texts:
            learners["linear"] = create_ngram_baseline(data, self.columns, metric)
        return baselines.create_constant_baselines(data, metric) | learners

    def read(self, new: Path | pd.DataFrame, format: Format) -> Data:
        names = [column["name"] for column in self.columns]
        return self.read_sheet(Sheet.read(new, format, hint=Format(**self.format), expect=names, keep_empty_rows=True))

    def read_sheet(self, sheet: Sheet) -> Data:
        targets, notes = read_new_targets(sheet, self.target)
        data = self.encode([sheet], targets)
        return replace(data, notes=[*sheet.notes, *data.notes, *describe_unfamiliar_cells(sheet, self.columns), *notes])

    def restore_input_types(self, predictions: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        given = {normalize_name(str(name)): cells for name, cells in new.items()}
        predictions = predictions.set_axis(new.index)
        if self.id and normalize_name(self.id) in given:
            predictions[self.id] = given[normalize_name(self.id)].array
        if self.classes:
            typed = labels.cast_classes(self.classes, given.get(normalize_name(self.target.name)))
            predictions["predicted"] = typed.array.take(pd.Index(self.classes).get_indexer(predictions["predicted"]))
        return predictions

    def encode(self, sheets: list[Sheet], targets: np.ndarray, *, match_inputs: bool = False) -> TableData:
        """With `match_inputs`, a sample is recognised by its inputs alone, whatever its target."""
        inputs = encode_columns(sheets, self.columns)
        cells = deduplication.hash_cells(sheets, {column["name"]: column["kind"] for column in self.columns})
        texts = {
            column["name"]: read_column(sheets, column["name"], "text")
            for column in self.columns
            if column["kind"] == "text"
        }
        alone = hash_rows(*self._list_identifying_slots(inputs), *(cells[name] for name in texts))
        chance_alone = chance = deduplication.estimate_collision_probability(cells, self.repeats)
        if self.classes:
            whole = hash_rows(alone, np.array([*map(normalize_name, self.classes), ""], dtype=object)[targets])
        elif isinstance(self.target, MultiLabelTarget):
            # A sum does not depend on the separator, the labels' order or the rest of the vocabulary.
            label_hashes = hash_rows(np.array([*map(normalize_name, self.target.labels)], dtype=object))
            whole = hash_rows(alone, (targets == 1) @ label_hashes)
        else:
            whole = hash_rows(alone, *targets.T)
            chance = deduplication.estimate_collision_probability(cells, self.repeats, targets)
        (whole, chance), (alone, chance_alone) = (
            deduplication.salt_ambiguous_hashes(whole, chance),
            deduplication.salt_ambiguous_hashes(alone, chance_alone),
        )
        # A row with only some of several targets may be a training row whose other targets were removed.
        has_partial_target = np.isnan(targets).reshape(len(targets), -1).any(axis=1) & self.target.find_known(targets)
        uses_inputs = match_inputs | has_partial_target

        index = pd.DataFrame({"row": np.concatenate([np.arange(len(sheet)) for sheet in sheets])})
        if self.id and all(sheet.has(self.id) for sheet in sheets):
            index[self.id] = pd.concat([sheet.text(self.id) for sheet in sheets], ignore_index=True)
        words = [text.encode_words(texts[column["name"]], column) for column in self.word_columns]
        return TableData(
            encoder=self,
            inputs=torch.from_numpy(np.hstack([inputs, *words]) if words else inputs),
            texts=texts,
            word_count=sum(codes.shape[1] for codes in words),
            targets=targets,
            index=index,
            identity=np.where(uses_inputs, alone, whole),
            collision_probability=np.where(uses_inputs, chance_alone, chance),
            hashes=np.column_stack([whole, alone]),
        )

    def _list_identifying_slots(self, inputs: np.ndarray) -> Iterator[np.ndarray]:
        """The slots that a row's hash covers. A text's vector is left out, as its last digits vary by machine."""
        added = {column["name"]: column.get("added_levels", 0) for column in self.columns}
        slots = (slot for group in list_slots(self.columns) for slot in group)
        for (name, part, *level_count), values in zip(slots, inputs.T, strict=True):
            if added[name]:  # The source model of `init_from` recorded these levels as unknown.
                yield np.where(values < level_count[0] - added[name], values, np.float32(-1))
            elif part != "text":
                yield values

    def describe(self) -> dict[str, Any]:
        fitted = {column["name"]: column for column in self.columns}
        slots = []
        for name, part, *_ in (slot for group in list_slots(self.columns) for slot in group):
            if part == "text":
                raise UserError(f"An exported model cannot read the text in {name!r}. Train with data.text=[].")
            learned = {key: fitted[name][key] for key in LEARNED.get(part, ()) if key in fitted[name]}
            slots.append({"column": name, "kind": fitted[name]["kind"], "part": part, **learned})
        rules = {slot["part"]: PARTS[slot["part"]] for slot in slots}
        return {"kind": "table", "type": "float32", "shape": ["batch", len(slots)], "slots": slots, "parts": rules}
