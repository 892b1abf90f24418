"""A script that predicts with timm alone: load_with_timm.py IMAGE_DIRECTORY MODEL_DIRECTORY...

It prints a JSON list with each model's label names, and its outputs for the sorted images.
"""

import json
import sys
from pathlib import Path

sys.modules["kindling"] = None  # Any import of it raises.

import timm  # noqa: E402
import torch  # noqa: E402
from PIL import Image  # noqa: E402

images = [Image.open(path).convert("RGB") for path in sorted(Path(sys.argv[1]).rglob("*.*"))]
results = []
for directory in sys.argv[2:]:
    model = timm.create_model(f"local-dir:{directory}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        outputs = model(torch.stack([transform(image) for image in images]))
    results.append({"labels": model.pretrained_cfg.get("label_names"), "outputs": outputs.tolist()})
print(json.dumps(results))
