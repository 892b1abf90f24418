import pytest
import torch

from kindling.networks.scaling import compute_quartiles


@pytest.mark.parametrize("row_count", [1, 2, 7, 100])
def test_quartiles_equal_those_of_torch_with_missing_values(row_count):
    generator = torch.Generator().manual_seed(row_count)
    x = torch.randn(row_count, 30, generator=generator)
    x[torch.rand(x.shape, generator=generator) < torch.linspace(0, 1, 30)] = torch.nan
    expected = x.nanquantile(torch.tensor([0.25, 0.5, 0.75]), dim=0)
    torch.testing.assert_close(compute_quartiles(x), expected, rtol=0, atol=0, equal_nan=True)
