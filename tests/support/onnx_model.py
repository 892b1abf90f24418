"""Runs an exported file with `onnx.reference` and with ONNX Runtime, for which uv keeps a separate environment."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from uv import find_uv_bin

SERVING_SCRIPT = Path(__file__).with_name("serve_onnx.py")


class OnnxModel:
    def __init__(self, path):
        self.path, self.graph = path, onnx.load(path)
        onnx.checker.check_model(self.graph, full_check=True)
        self.description = json.loads(path.with_suffix(".onnx.json").read_text())

    def __call__(self, batch):
        """The output of ONNX Runtime, after checking that the reference implementation agrees."""
        inputs = np.asarray(batch, dtype=self.description["input"]["type"])
        with np.errstate(all="ignore"):  # A blank is NaN, and both branches of a Where node are evaluated.
            [reference_output] = ReferenceEvaluator(self.graph).run(None, {self.description["input"]["name"]: inputs})
        output = self._run_onnxruntime(inputs)
        np.testing.assert_allclose(output, reference_output, rtol=1e-4, atol=1e-5)
        return output.astype(float)

    def _run_onnxruntime(self, inputs):
        input_path, output_path = self.path.with_name("input.npy"), self.path.with_name("output.npy")
        np.save(input_path, inputs)
        command = [find_uv_bin(), "run", "--quiet", "--script", SERVING_SCRIPT, self.path, input_path, output_path]
        process = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert process.returncode == 0, process.stderr
        assert json.loads(process.stdout) == self.description
        return np.load(output_path)
