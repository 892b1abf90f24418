"""The pretraining loss for tables: detect corrupted cells and reconstruct them (VIME, Yoon et al., 2020)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kindling.core.member import Member


class ReconstructionLoss(nn.Module):
    """Its decoder maps the network's outputs to one logit per cell, and to the scaled features of the original row."""

    cell_indices: Tensor

    def __init__(self, cells: list[list[int]], network: Member, *, corruption: float) -> None:
        """`cells` lists the encoded columns of each table column. They are replaced together."""
        super().__init__()
        self.corruption = corruption
        self.cell_count = len(cells)
        feature_count: int = network.scaler.features  # type: ignore[assignment]
        self.decoder = nn.Sequential(nn.ReLU(), nn.Linear(network.center.shape[-1], self.cell_count + feature_count))
        cell_indices = torch.zeros(sum(map(len, cells)))  # floats, because weight averaging truncates integers
        for index, columns in enumerate(cells):
            cell_indices[columns] = index
        self.register_buffer("cell_indices", cell_indices, persistent=False)

    def forward(self, network: Member, rows: Tensor) -> Tensor:
        corrupted, is_replaced = self.corrupt_cells(rows)
        outputs = self.decoder(network(corrupted)).float()
        logits, reconstructed = outputs[:, : self.cell_count], outputs[:, self.cell_count :]
        expected = network.scaler(rows).detach()
        detection_loss = functional.binary_cross_entropy_with_logits(logits, is_replaced.float())
        return detection_loss + (reconstructed - expected).square().sum(dim=1).mean() / self.cell_count

    def corrupt_cells(self, rows: Tensor) -> tuple[Tensor, Tensor]:  # -> [batch, columns], [batch, cells]
        """Replace random cells with those of random rows of the batch. Returns the rows and the mask of those cells."""
        shape, cell_indices = (len(rows), self.cell_count), self.cell_indices.round().long()
        is_replaced = torch.rand(shape, device=rows.device) < self.corruption
        source_rows = torch.randint(len(rows), shape, device=rows.device)
        replacements = rows.gather(0, source_rows.index_select(1, cell_indices))
        return torch.where(is_replaced.index_select(1, cell_indices), replacements, rows), is_replaced
