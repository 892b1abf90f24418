"""Convert a module to an ONNX graph with a dynamic batch dimension, and write it with its description."""

import json
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kindling.core import files
from kindling.core.errors import UserError


def validate_onnx_output(path: Path) -> None:
    """Raise before the slow conversion if its result could not be written."""
    if missing := [name for name in ("onnx", "onnxscript") if not find_spec(name)]:
        raise UserError(f"Export needs the `export` extra. Install it, or: pip install {' '.join(missing)}")
    files.validate_output_path(path, ".onnx")
    files.validate_output_path(f"{path}.json", ".json")


def convert_to_onnx(module: nn.Module, inputs: dict[str, Tensor], output_names: Sequence[str]) -> Any:
    """`module` takes a list of the `inputs`. Those of the first one's length get the dynamic dimension `batch`."""
    tensors = list(inputs.values())
    shapes = [{0: "batch"} if tensor.shape[:1] == tensors[0].shape[:1] else None for tensor in tensors]
    names: dict[str, Any] = {"input_names": list(inputs), "output_names": list(output_names)}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "# The axis name")  # Several inputs share the dimension `batch`.
            program = torch.onnx.export(module, (tensors,), dynamic_shapes=(shapes,), verbose=False, **names)
    except torch.onnx.OnnxExporterError as error:
        cause = " ".join(str(error.__cause__ or error).strip().splitlines()[:2])
        raise UserError(f"ONNX cannot express this network for every batch size: {cause[:400]}") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces contain local paths.
    return program.model_proto


def write_graph(graph: Any, description: dict[str, Any], path: Path) -> None:
    """The description goes into the graph's metadata, and into PATH.json."""
    graph.metadata_props.add(key="description", value=json.dumps(description, ensure_ascii=False))
    with files.claim_output(path), files.replace_atomically(path) as partial:
        partial.write_bytes(graph.SerializeToString())
    with files.claim_output(Path(f"{path}.json")) as description_path:
        files.write_json(description_path, description)
