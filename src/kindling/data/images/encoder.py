"""How a model reads images, and what it records of those that it learned from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kindling.core.data import Augment, Data
from kindling.core.file_format import Format
from kindling.core.plugin import Baseline, Encoder
from kindling.core.split import Indices
from kindling.data.images import augment, baselines, listing, migration
from kindling.data.images.conversion import convert_images
from kindling.data.images.decoding import Decoder, ImageFiles
from kindling.data.images.deduplication import downscale_images, find_originals
from kindling.data.images.files import ImageFile, find_images, hash_files
from kindling.data.images.folders import encode_classes, match_classes
from kindling.data.images.perceptual import SKETCH, estimate_distances, hash_sketches, unpack_hashes
from kindling.data.images.strata import get_class_codes
from kindling.data.sheet import Sheet
from kindling.data.sheet.new_targets import read_new_targets
from kindling.networks.scaling import Pixels
from kindling.targets.classification import ClassificationTarget
lazy from kindling.data.images import figures, projector
lazy from kindling.reporting.canvas import Sections
lazy from kindling.reporting.result import DataResult

VIEWS = {
    "weak": augment.apply_weak_view,
    "strong": augment.apply_strong_view,
    "contrastive": augment.apply_contrastive_view,
}


@dataclass(kw_only=True)
class ImageData(Data):
    sketches: Tensor | None = None  # what near-copies are found by; None where only copies of a file count
    transform: Callable | None = None  # the user's augmentation of one image

    def create_augmentation(self, view: str) -> Augment:
        if self.transform is None:
            return super().create_augmentation(view)
        own = partial(augment.transform_each_image, transform=self.transform)
        if view == "strong":
            return lambda images: augment.apply_strong_view(own(images), flip=False)
        return own


@dataclass(kw_only=True)
class ImageEncoder(Encoder):
    decoding: dict[str, Any]  # the fields of a Decoder
    flip: bool
    learned: dict[str, Tensor] = field(default_factory=dict)  # `perceptual_hashes`, file `hashes` and `classes`
    image_column: str | None = None  # if a table listed the training images
    table_format: dict[str, Any] = field(default_factory=dict)  # the fields of that table's Format

    example_input: ClassVar[str] = "FOLDER"
    output_names: ClassVar[tuple[str, ...]] = ("projector", "projector_config.pbtxt")
    caches_features: ClassVar[bool] = True
    memory_format: ClassVar[torch.memory_format] = torch.channels_last
    weight_reuse: ClassVar[float] = math.inf

    @classmethod
    def upgrade_checkpoint(cls, content: dict[str, Any]) -> None:
        migration.upgrade_checkpoint(content)

    def draw_figures(self, result: DataResult) -> Sections:
        return {"check": figures.draw_worst_mistakes(result), "training": figures.draw_augmented_views(result)}

    def log_to_tensorboard(self, result: DataResult) -> None:
        projector.write_projector(result)

    @property
    def title(self) -> str:
        is_numeric = self.target.default_loss == "mse"
        return f"Predicting {self.target.name} from images" if is_numeric else "Classifying images"

    @property
    def decoder(self) -> Decoder:
        return Decoder(**self.decoding)

    @property
    def size(self) -> int:
        return self.decoder.size

    def create_scaler(self) -> Pixels:
        return Pixels(self.size)

    def create_baselines(self, data: Data, metric: str) -> dict[str, Baseline]:
        return baselines.create_baselines(data, metric)

    def describe(self) -> dict[str, Any]:
        shape = ["batch", 3, self.size, self.size]
        return {"kind": "images", "type": "uint8", "shape": shape, **self.decoder.describe()}

    def create_augmentation(self, view: str) -> Augment:
        return lambda images: VIEWS[view](images / 255, flip=self.flip)

    def read(self, new: Any, format: Format) -> Data:
        """An image file, a directory, a table that lists images, or images in memory."""
        if listing.is_listing(new):
            return self._read_table(new, format)
        if isinstance(new, Path):
            return self._read_path(new)
        files = convert_images(new, keeps_floats=bool(self.decoder.values))
        index = pd.DataFrame({"row": range(len(files))})
        hashes = np.zeros(len(files), dtype=np.int64)  # Without targets, nothing is scored or compared.
        return self._create_data(files, hashes, self._create_unknown_targets(len(files)), index)

    def _read_path(self, path: Path) -> Data:
        """An image in or below a directory that is named after a class has that class as its target."""
        paths, root = ([path], path.parent) if path.is_file() else (find_images(path), path)
        targets = self._create_unknown_targets(len(paths))
        if isinstance(self.target, ClassificationTarget):
            parents = [(root.name, *file.relative_to(root).parts[:-1])[::-1] for file in paths]
            matches = match_classes((name for names in parents for name in names), self.target.classes)
            labels = [next((matches[name] for name in names if name in matches), "") for names in parents]
            targets = encode_classes(labels, self.target.classes)
        return self._create_data(paths, hash_files(paths), targets, pd.DataFrame({"path": list(map(str, paths))}))

    def _read_table(self, table: Path | pd.DataFrame, format: Format) -> Data:
        expected = [self.image_column] if self.image_column else []
        sheet = Sheet.read(table, format, hint=Format(**self.table_format), expect=expected)
        column = expected[0] if expected and sheet.has(expected[0]) else listing.infer_image_column(sheet)
        paths = listing.read_image_paths(sheet, column, table)
        targets, notes = read_new_targets(sheet, self.target)
        data = self._create_data(paths, hash_files(paths), targets, pd.DataFrame({"path": sheet.text(column)}))
        return replace(data, notes=notes)

    def _create_unknown_targets(self, count: int) -> np.ndarray:
        if isinstance(self.target, ClassificationTarget):
            return np.full(count, -1)
        return np.full((count, len(getattr(self.target, "labels", self.target.column_names))), np.nan)

    def _create_data(
        self, files: Sequence[ImageFile], hashes: np.ndarray, targets: np.ndarray, index: pd.DataFrame
    ) -> Data:
        images, identity = ImageFiles(files, self.decoder), hashes
        if self.learned and self.target.find_known(targets).any():
            identity = self.identify(downscale_images(images, np.arange(len(files)), SKETCH), hashes, targets)
        return Data(
            encoder=self, inputs=images, targets=targets, index=index, identity=identity, hashes=hashes[:, None]
        )

    def restore_input_types(self, predictions: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        return predictions.set_axis(new.index)

    def identify(self, sketches: Tensor, hashes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each image's own hash; or, for a near-copy of an image that the model learned from, that image's."""
        images = self._append_to_learned(sketches, hashes, targets)
        learned_count = len(images["hashes"]) - len(hashes)
        points = unpack_hashes(images["perceptual_hashes"])
        originals, _ = find_originals(
            points, images["hashes"].numpy(), images["classes"].numpy(), to_distances=estimate_distances
        )
        originals = originals[learned_count:]
        return np.where(originals < learned_count, images["hashes"].numpy()[originals], hashes)

    def record_samples(self, data: Data, indices: Indices) -> Self:
        if not isinstance(data, ImageData) or data.sketches is None:
            return self
        images = self._append_to_learned(data.sketches[indices], data.hashes[indices, 0], data.targets[indices])
        first = np.sort(np.unique(images["hashes"].numpy(), return_index=True)[1])  # in file order
        return replace(self, learned={name: values[torch.tensor(first)] for name, values in images.items()})

    def _append_to_learned(self, sketches: Tensor, hashes: np.ndarray, targets: np.ndarray) -> dict[str, Tensor]:
        new = {"hashes": torch.tensor(hashes), "classes": torch.tensor(get_class_codes(targets))}
        new["perceptual_hashes"] = hash_sketches(sketches)
        return {name: torch.cat([self.learned.get(name, values[:0]), values]) for name, values in new.items()}
