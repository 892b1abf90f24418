"""Images: a directory per class, a table that lists them, or the shipped Fashion-MNIST sample."""

import gzip
import hashlib
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.file_format import read_format
from kindling.core.hashing import find_first_occurrences
from kindling.core.instantiate import locate
from kindling.core.plugin import Auto, Encoder, Preset, Source
from kindling.core.rules import Flag, Fraction, PositiveFloat, PositiveInt, one_of
from kindling.core.sampling import Inputs
from kindling.core.split import Indices, Samples
from kindling.core.target import Target
from kindling.data.images import presets
from kindling.data.images.augment import transform_each_image
from kindling.data.images.catalog import Catalog, DirectoryCatalog, TableCatalog, create_class_target, describe_classes
from kindling.data.images.decoding import LARGEST_SIDE, Decoder, ImageFiles
from kindling.data.images.deduplication import downscale_images, find_originals, merge_groups
from kindling.data.images.encoder import ImageData, ImageEncoder
from kindling.data.images.files import hash_files
from kindling.data.images.groups import infer_group_rule
from kindling.data.images.listing import is_listing
from kindling.data.images.mirror import has_handedness
from kindling.data.images.perceptual import SKETCH, describe_sketches
from kindling.data.images.strata import assign_strata
from kindling.data.notes import format_names
from kindling.targets.classification import ClassificationTarget
lazy from kindling.clustering.items import Items
lazy from kindling.data.images import clustering
lazy from kindling.runs.model import Model

MIN_DISTINCT_SHARE = 0.9  # Below this, a split stratifies the sets of copies, or it could miss a class.


class ImageSource(Source):
    """What all image sources share. A subclass reads `images`, `index` and `hashes`, and calls `describe_samples`."""

    images: Inputs
    index: pd.DataFrame
    hashes: np.ndarray
    sketches: Tensor | None = None
    format_2 = False  # whether to split as runs of that format did, so that they resume

    def __init__(self, *, flip: bool | Auto, transform: Callable | None, inherited: Encoder | None) -> None:
        if inherited is not None and not isinstance(inherited, ImageEncoder):
            raise UserError("The init_from checkpoint was not trained on images, and this data is images.")
        if transform is not None and not callable(transform):
            raise UserError(f"data.transform: expected a _target_ that names a torchvision transform, got {transform}.")
        self.flip, self.transform, self.inherited = flip, transform, inherited

    def describe_samples(self, target: Target, targets: np.ndarray, decoder: Decoder, notes: list[str]) -> None:
        """Set the encoder, `samples` and the notes. `notes` are those on the target."""
        self.encoder = ImageEncoder(
            target=target,
            # New images are decoded in full, as Pillow does by default, so that other programs get the same pixels.
            decoding=asdict(replace(decoder, reduces_jpeg=False)),
            flip=bool(self.flip),
            learned=self.inherited.learned if self.inherited else {},
        )
        self.targets, self.strata = targets, assign_strata(target, targets)
        labelled, has_classes = target.find_known(targets), isinstance(target, ClassificationTarget)

        unlabelled_count, noun = int((~labelled).sum()), "class" if has_classes else "target"
        unlabelled = f", {unlabelled_count:,} of them without a {noun}" if unlabelled_count else ""
        self.notes = [f"Read {len(targets):,} images{unlabelled}, at {decoder.size}x{decoder.size} pixels.", *notes]
        if decoder.values:
            low, high = decoder.values[0], decoder.values[-1]
            self.notes.append(f"In images of more than 8 bits, {low:g} is black and {high:g} is white.")
        self._find_copies()
        self.samples = Samples(labelled=labelled, classes=targets if has_classes else None, originals=self.originals)
        if len(np.unique(self.originals)) < MIN_DISTINCT_SHARE * len(targets) and not self.format_2:
            self.samples.groups = self.originals

    def _find_copies(self) -> None:
        self.originals, uniform = find_first_occurrences(self.hashes), np.zeros(len(self.hashes), dtype=bool)
        if self.sketches is not None:
            points = describe_sketches(self.sketches)
            self.originals, uniform = find_originals(points, self.hashes, self.strata, format_2=self.format_2)
        if (sizes := np.bincount(self.originals)).max() > 1:
            copies, sets = sizes[sizes > 1].sum(), (sizes > 1).sum()
            self.notes.append(f"{copies:,} images are copies or near-copies, in {sets:,} sets. Each stays on one side.")
        if (uniform := uniform & (self.strata >= 0)).any():
            self.notes.append(
                f"Most images of {self._name_targets(uniform)} look almost the same, so they fall on both sides. "
                "If they show one scene, the score says nothing about other scenes."
            )

    def _name_targets(self, mask: np.ndarray) -> str:
        if not isinstance(target := self.encoder.target, ClassificationTarget):
            return f"some values of {target.name}"
        return format_names(sorted(set(target.decode_labels(self.targets[mask]))))

    def _select_flip(self, train: Indices) -> bool:
        if self.encoder.target.default_loss == "mse":  # A number may be an angle or a position.
            self.notes.append("No image is mirrored, as that may change a number. data.flip=true mirrors them.")
            return False
        independent = train[np.unique(self.originals[train], return_index=True)[1]]
        if is_handed := has_handedness(self.images, independent, self.strata):
            self.notes.append("Left and right matter in these classes, so no image is mirrored.")
        return not is_handed

    def encode(self, train: Indices) -> Data:
        if self.transform:
            # This raises if the transform is unsuitable.
            transform_each_image(self.images[np.arange(1)], transform=self.transform)
        elif self.flip == "auto":
            self.encoder = replace(self.encoder, flip=self._select_flip(train))
        identity = self.hashes
        if self.sketches is not None and self.encoder.learned:
            identity = self.encoder.identify(self.sketches, self.hashes, self.targets)
        return ImageData(
            encoder=self.encoder,
            inputs=self.images,
            targets=self.targets,
            index=self.index,
            identity=identity,
            hashes=self.hashes[:, None],
            sketches=self.sketches,
            transform=self.transform,
        )

    def get_preset(self, sample_count: int, transfer: str) -> Preset:
        if transfer == "frozen" and self.transform:
            raise UserError(
                "data.transform augments training images, but a frozen network sees each image once, as it is. Add "
                "transfer=finetune, or model=resnet18, which fine-tunes faster."
            )
        side, has_validation_set = self.encoder.size, self.samples.validation is not None
        preset = presets.get_preset(sample_count, side, transfer, has_validation_set=has_validation_set)
        return preset | {"data.size": side, "data.flip": self.encoder.flip}

    @classmethod
    def read_cluster_items(cls, config: dict[str, Any], model: Model | None) -> Items:
        return clustering.read_items(config, model)


class ImageFolder(ImageSource):
    """`configs/data/images.yaml` explains the options."""

    def __init__(
        self,
        *,
        path: Any,
        test_path: str | None = None,
        score_val: Flag | Auto = "auto",
        image: str | None = None,
        target: str | list[str] | None = None,
        problem: Annotated[str, one_of("auto", "regression", "classification")] = "auto",
        label_separator: str | None = None,
        merge_case: Flag | Auto = "auto",
        keep_outliers: Flag = False,
        target_transform: Annotated[str, one_of("auto", "log", "none")] = "auto",
        coverage: Fraction | None = None,
        size: PositiveInt | Auto = "auto",
        max_size: PositiveInt | Auto = "auto",
        flip: Flag | Auto = "auto",
        transform: Callable | None = None,
        near_copies: Flag = True,
        infer_groups: Flag = True,
        memory_gb: PositiveFloat = 2.0,
        format_2: Flag = False,
        inherited: Encoder | None = None,
        **format: Any,
    ) -> None:
        super().__init__(flip=flip, transform=transform, inherited=inherited)
        self.infer_groups, self.format_2 = infer_groups and not format_2, format_2
        self.format, source_target = read_format(format), inherited.target if inherited else None
        self.catalog: Catalog
        if is_listing(path):
            self.catalog = TableCatalog(
                path,
                test_path,
                source_target,
                self.format,
                image=image,
                target=target,
                problem=problem,
                separator=label_separator,
                merge_case=merge_case,
                keep_outliers=keep_outliers,
                fit_options={"transform": target_transform, "coverage": coverage},
            )
        elif image or target or label_separator or coverage or problem == "regression":
            raise UserError(
                "data.image, data.target and their options describe a CSV file that lists images, but data.path is "
                f"{path}. Give that file as data.path. In a folder, the class of an image is its subfolder."
            )
        else:
            self.catalog = DirectoryCatalog(path, test_path, source_target, score_val=bool(score_val) and not format_2)
        self.hashes, self.index = hash_files(self.catalog.paths), self.catalog.index
        decoder = Decoder.fit(
            list(compress(self.catalog.paths, self.catalog.sides != "test")) or self.catalog.paths,
            size=None if size == "auto" else size,
            max_size=LARGEST_SIDE if max_size == "auto" else max_size,
            inherited=self.inherited.decoder if self.inherited else None,
        )
        self._read_images(decoder, memory_gb, near_copies=near_copies)

    def _read_images(self, decoder: Decoder, memory_gb: float, *, near_copies: bool) -> None:
        catalog, paths = self.catalog, self.catalog.paths
        streams = 3 * decoder.size**2 * len(paths) > memory_gb * 1e9
        self.images = ImageFiles(paths, decoder) if streams else decoder.decode(paths)
        sketches = downscale_images(self.images, np.arange(len(paths)), SKETCH)  # It raises for any broken file.
        self.sketches = sketches if near_copies else None

        self.describe_samples(catalog.target, catalog.targets, decoder, catalog.notes)
        if streams:
            self.notes.append(f"The images stream from disk, as they exceed data.memory_gb={memory_gb}.")
        self.samples.validation = catalog.sides == "val" if "val" in catalog.sides else None
        if catalog.is_scored.any():
            self._hold_out(catalog.is_scored)

    @classmethod
    def get_reading_preset(cls, config: dict[str, Any]) -> Preset:
        needs_labels = locate(config["task"]["_target_"]).predicts
        if needs_labels and is_listing(config["data"].get("path")) and not config["data"].get("target"):
            raise UserError("data.path lists images, so name the column to predict with data.target=COLUMN.")
        resizes_images = getattr(locate(config["model"]["_target_"]), "resizes_images", False)
        network_size = config["model"].get("size") if resizes_images else None
        return {
            "data.score_val": config["evaluation"].get("repeats")
            == 1,  # Only one holdout split can score given images.
            "data.max_size": network_size if isinstance(network_size, int) and network_size > 0 else LARGEST_SIDE,
        }

    @classmethod
    def upgrade_config(cls, config: dict[str, Any]) -> None:
        config["data"] |= {"format_2": config["format"] == 2, "score_val": False}

    def encode(self, train: Indices) -> Data:
        catalog = self.catalog
        target, notes = catalog.fit_target(train)
        self.notes += notes
        table_format = asdict(catalog.table_format) if catalog.image_column else {}
        self.encoder = replace(
            self.encoder, target=target, image_column=catalog.image_column, table_format=table_format
        )
        data = super().encode(train)
        if catalog.to_predict:
            data.to_predict["test_predictions.csv"] = self.encoder.read(catalog.to_predict, self.format)
        return data

    def _hold_out(self, test: np.ndarray) -> None:
        self.samples.test = test
        copies = np.isin(self.originals, self.originals[test]) & ~test
        if not copies.any():
            return
        was_trained = self.samples.labelled & ~test
        self.samples.labelled &= ~copies
        if (is_lost := was_trained & ~np.isin(self.strata, self.strata[was_trained & ~copies])).any():
            raise UserError(
                f"All training images of {self._name_targets(is_lost)} are copies or near-copies of test "
                "images, so no score would be honest. Give the training images alone as data.path, without "
                "data.test_path. If the images only look alike, add data.near_copies=false."
            )
        self.notes.append(f"{copies.sum():,} training images are copies of test images, and are left out.")

    def apply_split_keys(self, *, group: str | None, time: str | None) -> None:
        if time not in (None, "auto"):
            raise UserError("evaluation.time does not apply to images. Give the later images as data.test_path.")
        test = self.samples.test
        if not group and self.infer_groups:
            group = infer_group_rule(self.catalog.list_group_candidates(), self.strata, test)
            if group:
                self.notes.append(f"The data implies evaluation.group={group}. data.infer_groups=false turns that off.")
        if not group:
            return
        names = self.catalog.read_groups(str(group))
        if test is not None and (shared := set(names[test]) & set(names[~test]) - {""}):
            raise UserError(
                f"evaluation.group: {min(shared)!r} has both training and test images. Move it to one side."
            )
        first_indices = np.where(names == "", np.arange(len(names)), find_first_occurrences(names))
        self.samples.groups = merge_groups(first_indices, self.originals)
        count = len(np.unique(self.samples.groups))
        self.notes.append(f"Images of one group, such as {max(names)!r}, stay on one side: {count:,} groups.")


class Fashion(ImageSource):
    """Fashion-MNIST, in the files in which it is published."""

    CLASSES = ("T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")

    def __init__(
        self,
        *,
        path: str,
        flip: Flag | Auto = True,
        transform: Callable | None = None,
        inherited: Encoder | None = None,
    ) -> None:
        super().__init__(flip=flip, transform=transform, inherited=inherited)
        pixels, codes = (
            np.frombuffer(gzip.decompress((Path(path) / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)
            for name, header in (("images-idx3", 16), ("labels-idx1", 8))
        )
        grey = pixels.reshape(-1, 1, 28, 28)
        self.images, self.index = torch.from_numpy(grey.repeat(3, axis=1)), pd.DataFrame({"row": range(len(grey))})
        self.hashes = np.frombuffer(b"".join(hashlib.sha256(image.data).digest()[:8] for image in grey), np.int64)
        source_target = inherited.target if inherited else None
        target, targets = create_class_target([self.CLASSES[code] for code in codes], source_target)
        self.describe_samples(target, targets, Decoder(size=28), describe_classes(target))
