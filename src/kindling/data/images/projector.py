"""The files of TensorBoard's Projector tab."""

import math

import numpy as np
import torch
from PIL import Image

from kindling.data.images.figures import create_thumbnails, get_image_names
from kindling.reporting.canvas import truncate_text
from kindling.reporting.result import DataResult
from kindling.targets.classification import ClassificationTarget

MIN_POINTS, MAX_POINTS = 100, 400
MAX_PIXELS = 2_000_000  # It sets the number of points, within those two bounds.
MAX_TARGET_COLUMNS = 10
PROJECTOR = """embeddings {{
  tensor_name: "features"
  tensor_path: "projector/features.tsv"
  metadata_path: "projector/labels.tsv"
  sprite {{ image_path: "projector/thumbnails.png" single_image_dim: {side} single_image_dim: {side} }}
}}
"""


def write_projector(result: DataResult) -> None:
    """Images that the network did not learn from, if there are any, placed by the features that it gives them."""
    data, split, model = result.data, result.splits[0], result.models[0]
    indices = np.random.default_rng(0).permutation(
        split.test if len(split.test) else np.r_[split.train, split.unlabelled]
    )
    if result.model_data.has_cached_features:
        indices = indices[:MAX_POINTS]
        features = result.model_data.inputs[indices]
    elif hasattr(model.members[0].network, "head"):
        indices = indices[: np.clip(MAX_PIXELS // data.inputs[indices[:1]][0, 0].numel(), MIN_POINTS, MAX_POINTS)]
        features = model.compute_features(data, indices)
    else:
        return
    batches = torch.tensor(indices).split(32)
    thumbnails = np.concatenate([create_thumbnails(data.inputs[batch] / 255, 48) for batch in batches])
    grid_size, side = math.ceil(math.sqrt(len(indices))), thumbnails.shape[1]
    tiles = np.pad(thumbnails, [(0, grid_size**2 - len(indices)), (0, 0), (0, 0), (0, 0)])
    sprite = tiles.reshape(grid_size, grid_size, side, side, 3).swapaxes(1, 2).reshape(grid_size * side, -1, 3)
    actual = data.target.tabulate_actual(data.targets[indices]).iloc[:, :MAX_TARGET_COLUMNS].fillna("(no label)")
    if isinstance(data.target, ClassificationTarget):
        actual.columns = ["class"]
    metadata = actual.assign(image=get_image_names(data)[indices])

    directory = result.folder / "projector"
    directory.mkdir(exist_ok=True)
    Image.fromarray(sprite).save(directory / "thumbnails.png", compress_level=1)
    np.savetxt(directory / "features.tsv", features.flatten(1).cpu().numpy()[:, :4096], fmt="%.4g", delimiter="\t")
    cells = [metadata.columns, *metadata.to_numpy()]
    lines = ["\t".join(truncate_text(str(cell), 120).strip() or "(blank)" for cell in row) + "\n" for row in cells]
    (directory / "labels.tsv").write_text("".join(lines))
    (result.folder / "projector_config.pbtxt").write_text(PROJECTOR.format(side=side))
