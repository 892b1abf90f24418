import hashlib

import pytest
import torch

from kindling.core.item_hashes import update_hash


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.int64, torch.complex64])
def test_a_tensor_is_hashed_by_its_bytes_in_row_order(dtype):
    matrix = torch.arange(12).reshape(3, 4).to(dtype)
    for tensor in (matrix, matrix.T, matrix[:, 1], matrix[1, 1]):
        hasher = hashlib.sha256()
        update_hash(tensor, hasher)
        assert (
            hasher.digest()
            == hashlib.sha256(bytes(torch.tensor(tensor.tolist(), dtype=dtype).untyped_storage())).digest()
        )
