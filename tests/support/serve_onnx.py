# /// script
# requires-python = ">=3.12,<3.15"  # onnxruntime has no build for 3.15.
# dependencies = ["numpy", "onnxruntime>=1.32"]
# ///
"""A serving program without Kindling: `serve_onnx.py MODEL.onnx INPUT.npy OUTPUT.npy`. It prints the description."""

import json
import sys

import numpy as np
import onnxruntime

model_path, input_path, output_path = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path)
description = json.loads(session.get_modelmeta().custom_metadata_map["description"])
[output] = session.run([description["output"]["name"]], {description["input"]["name"]: np.load(input_path)})
np.save(output_path, output)
print(json.dumps(description))
