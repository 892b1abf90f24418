"""The encoded rows of a table, and what a member solves for on them before it trains."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import nn

from kindling.core.data import Data
from kindling.core.member import Member
from kindling.core.split import Indices, get_unit_ids
from kindling.data.table.linear_fit import TrainingRows, fit_linear_start, update_linear_start
from kindling.data.table.linear_start import LinearStart
from kindling.data.table.ridge import FOLD_COUNT
from kindling.networks.inference import predict_in_batches
from kindling.networks.scaling import Scaler
from kindling.targets.multi_label import MultiLabelTarget

MAX_FITTED_VALUES = 4_000_000  # numbers and codes of all rows that a linear start is fitted on
MIN_FITTED_ROWS = 2000


@dataclass(kw_only=True)
class TableData(Data):
    texts: dict[str, pd.Series] = field(default_factory=dict)  # the cells of each text column, for the baselines
    word_count: int = 0  # the number of input columns, at the end, that hold the codes of words

    def initialize_member(self, member: Member, indices: Indices) -> None:
        super().initialize_member(member, indices)
        if isinstance(member.shortcut, LinearStart) and (
            training_rows := self._select_rows(member, member.shortcut, indices)
        ):
            fit_linear_start(member.shortcut, training_rows)
            if isinstance(head := getattr(member.network, "head", None), nn.Linear):
                for parameter in head.parameters():
                    nn.init.zeros_(parameter)  # Training starts from the linear fit itself.

    def adapt_member(self, member: Member, indices: Indices) -> None:
        """Fit the linear start to what the inherited weights miss on these rows."""
        start = member.shortcut
        if not (isinstance(start, LinearStart) and (training_rows := self._select_rows(member, start, indices))):
            return
        outputs = (
            predict_in_batches(member, training_rows.inputs, np.arange(len(training_rows.inputs))).double().numpy()
        )
        growth = min(update_linear_start(start, training_rows, outputs), 1) / start.residual_scale.item()
        if growth > 2 and isinstance(head := getattr(member.network, "head", None), nn.Linear):
            start.residual_scale *= growth  # The network can then correct larger errors. Its outputs stay equal.
            for parameter in head.parameters():
                parameter.data /= growth

    def _select_rows(self, member: Member, start: LinearStart, indices: Indices) -> TrainingRows | None:
        """None if the rows are too few to cross-validate. Copies and groups share a fold."""
        max_rows = max(MIN_FITTED_ROWS, MAX_FITTED_VALUES // max(1, start.number_count + start.code_count))
        if len(indices) > max_rows:
            indices = np.random.default_rng(0).choice(indices, max_rows, replace=False)
        units, unit_indices = np.unique(get_unit_ids(self.samples)[indices], return_inverse=True)
        if len(units) < FOLD_COUNT:
            return None
        folds = np.random.default_rng(0).permutation(len(units))[unit_indices] % FOLD_COUNT
        targets = self.encode_targets(indices)
        label_offsets = member.center.double().numpy() if isinstance(self.target, MultiLabelTarget) else None
        if torch.is_floating_point(targets) and label_offsets is None:
            column_count = targets.shape[1]
            targets = ((targets - member.center[:, :column_count]) / member.spread[:, :column_count]).double()
        assert isinstance(member.scaler, Scaler)
        inputs, scalar_count = self.inputs[indices].cpu(), member.scaler.numbers
        return TrainingRows(inputs, targets.numpy(), folds, scalar_count, self.word_count, label_offsets)
