"""A table: one sample per row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.file_format import Format, read_format
from kindling.core.overrides import parse_names
from kindling.core.plugin import Auto, Encoder, Preset, Source
from kindling.core.rules import Flag, Fraction, PositiveInt, create_integer_rule, one_of
from kindling.core.split import Indices, Samples
from kindling.data.sheet import Sheet, normalize_name
from kindling.data.sheet.target_columns import TargetColumns, read_target_columns
from kindling.data.table import (
    checks,
    deduplication,
    fitting,
    migration,
    outliers,
    presets,
    pretraining,
    roles,
    split_keys,
    tokens,
)
from kindling.data.table.additivity import is_additive
from kindling.data.table.columns import anonymize_column
from kindling.data.table.encoder import TableEncoder
lazy from kindling.clustering.items import Items
lazy from kindling.data.table import clustering
lazy from kindling.runs.model import Model

MIN_ROWS = 10
MAX_FEATURES = 20_000  # numbers and one-hot levels together
ONE_HOT = 250


class Table(Source):
    """`configs/data/table.yaml` explains the options. Without a target, as in clustering, it only chooses inputs."""

    answers: TargetColumns
    to_predict: Sheet | None  # the test file, if it has no target

    plain_preset = {"data.clip": False, "data.transform": "none", "data.one_hot": 5000, "data.linear_start": False}

    def __init__(
        self,
        *,
        path: Any,
        target: str | list[str] | None,
        test_path: Any = None,
        id: str | None = "auto",
        features: Sequence[str] | None = None,
        drop: Sequence[str] | None = None,
        categories: Sequence[str] | None = None,
        text: Sequence[str] | None = "auto",
        text_model: str | None = None,
        tokenizer: str | None = None,
        max_tokens: Annotated[int, create_integer_rule(8)] = 256,
        one_hot: PositiveInt | Auto = "auto",
        problem: Annotated[str, one_of("auto", "regression", "classification")] = "auto",
        label_separator: str | None = None,
        transform: Annotated[str, one_of("auto", "log", "none")] = "auto",
        coverage: Fraction | None = None,
        merge_case: Flag | Auto = "auto",
        keep_outliers: Flag | Auto = False,
        clip: Flag | Auto = "auto",
        linear_start: Flag | Auto = False,
        rules_version: Annotated[int, one_of(2, 3)] = 2,
        inherited: Encoder | None = None,
        **format: Any,
    ) -> None:
        if inherited is not None and not isinstance(inherited, TableEncoder):
            raise UserError("The init_from checkpoint was not trained on a table, and this data is one.")
        self.inherited, self.text_model, self.transform, self.coverage = inherited, text_model, transform, coverage
        self.linear_start, self.rules_version = linear_start, rules_version
        self.clip = inherited.clip if inherited else clip is not False
        self.one_hot = inherited.one_hot if inherited else ONE_HOT if one_hot == "auto" else one_hot
        self.tokenizer_name, self.max_tokens = None if tokenizer == "auto" else tokenizer, max_tokens
        if self.tokenizer_name and text_model:
            raise UserError("This model reads the text itself. Leave data.text_model out, and set model.name.")
        self.target_option = target
        self.sheets = self.read(path, test_path, read_format(format), [*parse_names(target), *(features or ())])
        self.notes = [
            f"Read {len(sheet):,} rows and {len(sheet.names)} columns from {Path(sheet.source).name}."
            for sheet in self.sheets
        ]
        sheet = self.sheets[0]
        self.target_names = sheet.find_all(target)
        self.id = id if id in ("auto", None) else sheet.find(id)
        self.by_hand = features is not None
        self.categories = [sheet.find(name) for name in categories or ()]
        self.text: list[str] | None = [*map(sheet.find, text or ())] if text != "auto" else None
        if text == "auto" and not (target or self.tokenizer_name):
            self.text = []
        if leaked := set(self.target_names) & set(map(sheet.find, features or ())):
            raise UserError(f"data.features names the target, {min(leaked)!r}. A model may not see its answer.")
        if self.id and (self.id in self.target_names or roles.OUTPUT_NAME.fullmatch(self.id)):
            raise UserError(f"data.id={self.id}: predictions have such a column already. Leave data.id out.")
        self.dropped = [sheet.find(name) for name in drop or ()]
        unused = {*self.target_names, *self.dropped, *([] if self.by_hand or id == "auto" else [self.id])}
        self.features = [name for name in dict.fromkeys(map(sheet.find, features or sheet.names)) if name not in unused]
        if not target:
            self._discard_target()
            is_test = np.arange(len(self.answers.known)) >= len(sheet)
            self.samples = Samples(labelled=self.answers.known, is_tabular=True, test=is_test)
            return

        test = self.sheets[-1]
        lacks_target = len(self.sheets) > 1 and not any(
            test.has(name) and test.kind(name) != "empty" for name in self.target_names
        )
        self.to_predict = self.sheets.pop() if lacks_target else None
        self.answers = read_target_columns(
            self.sheets,
            self.target_names,
            separator=label_separator,
            problem=problem,
            merge_case=merge_case,
            keep_outliers=keep_outliers,
            find_explained=partial(outliers.find_explained, self.sheets, self.features),
            source_target=inherited.target if inherited else None,
        )
        self.notes += self.answers.notes
        if (count := self.answers.known[: len(sheet)].sum()) < MIN_ROWS:
            raise UserError(f"{sheet.source}: expected at least {MIN_ROWS} rows with a target, got {count}.")
        self.samples = Samples(
            labelled=self.answers.known,
            is_tabular=rules_version > 2,
            classes=self.answers.values if self.answers.classes else None,
            test=np.arange(len(self.answers.values)) >= len(sheet) if len(self.sheets) > 1 else None,
        )

    def read(self, path: Any, test_path: Any, format: Format, expect: list[str]) -> list[Sheet]:
        """The training rows, then the user's test rows if there are any. Override this to read from elsewhere."""
        hint = Format(**self.inherited.format) if self.inherited else Format()
        sheet = Sheet.read(path, format, hint=hint, expect=expect, can_drop=True)
        if test_path is None:
            return [sheet]
        for name in sheet.names:  # Learn how this file is written, to settle what the test file leaves open.
            with suppress(UserError):  # The column may be left out. If it is used, the error comes again.
                {"number": sheet.numbers, "date": sheet.dates}.get(sheet.kind(name), sheet.find)(name)
        # It may lack the target.
        inputs = [name for name in sheet.names if name not in sheet.find_all(self.target_option)]
        return [sheet, Sheet.read(test_path, format, hint=sheet.format, expect=inputs[-1:], keep_empty_rows=True)]

    @cached_property
    def roles(self) -> dict[str, str]:
        """For each column that may be an input: its kind, or why it is left out."""
        sheet = self.sheets[0]
        if not self.inherited:
            chosen_roles = roles.choose_roles(sheet, self.features, self.categories, self.text, by_hand=self.by_hand)
            if self.rules_version > 2 and not self.by_hand:
                numbers = [name for name, role in chosen_roles.items() if role == "number"]
                chosen_roles |= {name: roles.refine_number_role(sheet, name) for name in numbers}
            return roles.keep_text_roles(chosen_roles, sheet.source) if self.tokenizer_name else chosen_roles
        kinds = {column["name"]: column["kind"] for column in self.inherited.columns}
        if leaked := [name for name in self.target_names if normalize_name(name) in map(normalize_name, kinds)]:
            raise UserError(f"{leaked[0]!r} is an input of the init_from model, so it cannot be the target.")
        needed, chosen = set(map(sheet.find, kinds)), set(self.features)
        if differ := needed ^ chosen if self.by_hand else needed - chosen:
            raise UserError(f"With init_from, the input {min(differ)!r} cannot be added or left out.")
        return kinds

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The inputs."""
        kinds = roles.select_inputs(self.roles)
        if not kinds:
            reasons = " ".join(roles.describe_roles(self.roles))
            raise UserError(f"{self.sheets[0].source} has no column to predict from. {reasons}")
        return kinds

    @cached_property
    def cells(self) -> deduplication.Cells:
        return deduplication.hash_cells(self.sheets, self.kinds)

    @property
    def classes(self) -> list[str]:
        return self.answers.classes

    def apply_split_keys(self, *, group: str | None, time: str | None) -> None:
        split_keys.apply_split_keys(self, group=group, time=time)

    def encode(self, train: Indices) -> Data:
        encoder = self._fit_encoder(train)
        match_inputs = bool(self.inherited) and not self.answers.source_target
        data = encoder.encode(self.sheets, self.answers.written, match_inputs=match_inputs)
        data.targets = self.answers.values
        inputs, warnings = data.inputs[:].numpy(), []
        for targets, known in self.answers.list_single_targets():
            warnings += checks.list_leak_warnings(inputs, targets, train[known[train]], encoder.columns, self.dropped)
        self.notes += [*data.notes, *dict.fromkeys(warnings), *(note for sheet in self.sheets for note in sheet.notes)]
        if self.to_predict:
            data.to_predict["test_predictions.csv"] = new = encoder.read_sheet(self.to_predict)
            self.notes += ["data.test_path has no target, so it is predicted, and a part of data.path is scored."]
            self.notes += new.notes
        return data

    def _fit_encoder(self, train: Indices) -> TableEncoder:
        sheet, columns = self.sheets[0], fitting.fit_columns(self, train)
        if not self.tokenizer_name:  # They are sorted, so that their order in the file does not matter.
            columns.sort(key=lambda column: normalize_name(column["name"]))
        self.linear_start = fitting.resolve_linear_start(self, columns)
        if self.linear_start:
            columns = [fitting.add_words(self, column, train) for column in columns]
        columns = [anonymize_column(sheet, column, train) for column in columns]
        note_count = len(self.answers.notes)
        is_linear = partial(is_additive, sheet, columns if self.linear_start else [])
        target = self.answers.fit(train, transform=self.transform, coverage=self.coverage, is_additive=is_linear)
        self.notes += self.answers.notes[note_count:]
        repeats = self.inherited.repeats if self.inherited else None
        encoder = TableEncoder(
            target=target,
            columns=columns,
            linear_start=self.linear_start,
            clip=self.clip,
            format=asdict(replace(sheet.format, sheet=None)),
            one_hot=self.one_hot,
            id=self._find_id_column(),
            repeats=repeats or deduplication.fit_repeats(self.cells, self.answers.values),
        )
        if self.tokenizer_name:
            tokenizer = getattr(self.inherited, "tokenizer", None)
            tokenizer = tokenizer or tokens.download_tokenizer(self.tokenizer_name, self.max_tokens)
            return tokens.TokenEncoder(**vars(replace(encoder, clip=False)), tokenizer=tokenizer)
        self.width = encoder.create_scaler().features
        if self.width > MAX_FEATURES:
            raise UserError(
                f"{self.width:,} numbers and category levels exceed the limit of {MAX_FEATURES:,}. Use data.drop."
            )
        return encoder

    def encode_for_pretraining(self, train: Indices) -> Data:
        """The target has only determined the test rows."""
        if self.tokenizer_name:
            raise UserError("task=self_supervised on a table is for model=relu. A text encoder is pretrained already.")
        self._discard_target()
        return self.encode(train)

    def _discard_target(self) -> None:
        self.answers = pretraining.MissingTarget(self.sheets)
        self.to_predict = None

    @property
    def is_pretraining(self) -> bool:
        return isinstance(self.answers, pretraining.MissingTarget)

    def _find_id_column(self) -> str | None:
        if self.id != "auto":
            return self.id
        return self.inherited.id if self.inherited else roles.find_id(self.sheets[0], self.roles, self.target_names)

    def get_preset(self, sample_count: int, transfer: str) -> Preset:
        # The latest rows say most about the next ones, and a test file to predict should get the best model there is.
        refit = self.samples.steps is not None or self.to_predict is not None
        settled = {"data.problem": self.answers.problem, "data.clip": self.clip, "data.one_hot": self.one_hot}
        settled["data.linear_start"] = self.linear_start
        classes = self.answers.values[self.answers.known] if self.answers.classes else None
        if self.tokenizer_name:
            return settled | {"refit": refit} | presets.get_token_preset(sample_count, classes, transfer)
        preset = settled | {"refit": refit} | presets.get_preset(sample_count, self.width, classes, transfer)
        if self.is_pretraining:
            return preset | pretraining.get_preset(sample_count)
        if self.inherited and not self.inherited.target.name:
            return preset | pretraining.get_finetuning_preset(preset, transfer)
        return preset

    def get_muon_preset(self, sample_count: int) -> Preset:
        return pretraining.MUON_PRESET if self.is_pretraining else presets.get_muon_preset(sample_count)

    @classmethod
    def get_reading_preset(cls, config: dict[str, Any]) -> Preset:
        return {"data.tokenizer": tokens.get_tokenizer_name(config["model"])}

    def configure(self, data: Data, config: dict[str, Any]) -> None:
        tokens.validate_tokenizer(self.tokenizer_name, config)

    @classmethod
    def read_cluster_items(cls, config: dict[str, Any], model: Model | None) -> Items:
        return clustering.read_items(config, model)

    @classmethod
    def upgrade_config(cls, config: dict[str, Any]) -> None:
        migration.upgrade_config(config)
