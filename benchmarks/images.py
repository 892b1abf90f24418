"""Fine-tuning beside timm's recipe, and SimCLR beside lightly."""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import timm.optim
import timm.scheduler
import torch
from measure import CORES, VERSUS, Bench, Outcome, Sides, header, row, timed
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets
from torchvision.transforms import v2

from kindling.core.config import ROOT
from kindling.data.images import Fashion, ImageFolder
from kindling.data.images.files import list_images
from kindling.evaluation.splits import holdout
from kindling.networks.convnet import ConvNet
from kindling.runs.loading import load

RESNET, BATCH = "resnet18.a1_in1k", 32
SAMPLE_COUNT, MAX_IMAGES = 480, 2000  # without and with --photos; a fifth of the images are test images
PHOTO_SIDE, THUMBNAIL_SIDE = 224, 96  # The native 224 would take hours for thousands of thumbnails on a CPU.
TIMM_EPOCHS, TIMM_RATE = 10, 1e-3
CANDIDATES = (  # Kindling's settings, from the cheapest to the most expensive
    *(f"trainable=[layer3,layer4,head] data.batch_size=16 trainer.max_epochs={count}" for count in (2, 4, 6)),
    *(f"trainer.max_epochs={count}" for count in (5, 10)),
)
PAIRS, TEMPERATURE = 128, 0.15  # of SimCLR
EPOCHS = 3
TO_FLOAT = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def create_loader(data: Dataset, batch_size: int) -> DataLoader:
    workers = {"num_workers": CORES, "persistent_workers": True, "multiprocessing_context": "fork"}
    return DataLoader(data, batch_size, shuffle=True, **workers)


def run_training_loop(
    network: nn.Module, data: Dataset, loss: Callable, rate: float, *, batch: int, epochs: int
) -> tuple[float, int]:
    """A plain training loop, fed by worker processes. Returns its seconds and updates."""
    start = time.perf_counter()
    loader = create_loader(data, batch)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=epochs * len(loader))
    for _ in range(epochs):
        for items in loader:
            optimizer.zero_grad()
            loss(*items).backward()
            optimizer.step()
            schedule.step()
    return time.perf_counter() - start, schedule.last_epoch


def finetune(bench: Bench) -> None:
    """The time in fp32 to the final accuracy of timm's recipe. Validation images choose Kindling's settings."""
    bench = replace(bench, precision="32-true")
    photos = list_images(bench.photos or enlarged_sample(bench.folder / "photos"))
    photos = [photos[index] for index in np.random.default_rng(0).permutation(len(photos))[:MAX_IMAGES]]
    small = create_sides(bench, split_photos(bench.folder / "small", photos[:40]), CANDIDATES[0], side=32, epochs=1)
    candidate, full = CANDIDATES[0], small
    if not bench.quick:
        side = select_side(photos[0])
        root = split_photos(bench.folder / "full", photos)
        training_photos = [photo for index, photo in enumerate(photos) if index % 5]
        candidate = select_candidate(bench, split_photos(bench.folder / "validation", training_photos), side)
        full = create_sides(bench, root, candidate, side=side, epochs=TIMM_EPOCHS)
    header(*VERSUS)
    bench.race(f"ResNet-18, with {candidate}", small, full)


def select_side(photo: Path) -> int:
    """The side that the network sees, in Kindling and in the peer."""
    with Image.open(photo) as image:
        return PHOTO_SIDE if min(image.size) > THUMBNAIL_SIDE else THUMBNAIL_SIDE


def select_candidate(bench: Bench, root: Path, side: int) -> str:
    """The cheapest candidate whose validation error is at most the peer's, or else the most accurate one."""
    header("Validation", "Error")
    peer = partial(train_with_timm, root, side=side, epochs=TIMM_EPOCHS)
    row("timm's recipe", f"{(peer_error := bench.once({'peer': peer})['peer'].error):.5g}")
    errors: dict[str, float] = {}
    for candidate in CANDIDATES:
        run = partial(train_with_kindling, bench, root, candidate, side=side)
        errors[candidate] = bench.once({"Kindling": run})["Kindling"].error
        row(candidate, f"{errors[candidate]:.5g}")
        if errors[candidate] <= peer_error:
            break
    return min(errors, key=errors.__getitem__)


def create_sides(bench: Bench, root: Path, candidate: str, *, side: int, epochs: int) -> Sides:
    return {
        "Kindling": partial(train_with_kindling, bench, root, candidate, side=side),
        "timm's recipe": partial(train_with_timm, root, side=side, epochs=epochs),
    }


def train_with_kindling(bench: Bench, root: Path, candidate: str, *, side: int) -> Outcome:
    reading_seconds = timed(lambda: ImageFolder(path=root / "train", max_size=side))  # fit_seconds excludes it.
    common = ["data=images", f"data.path={root}", "model=resnet18", f"model.size={side}", "evaluation.validation=0"]
    metrics, _ = bench.train(*common, *candidate.split())
    return Outcome(reading_seconds + metrics["fit_seconds"], 1 - metrics["test"]["accuracy"])


def train_with_timm(root: Path, *, side: int, epochs: int) -> Outcome:
    """As timm's train.py with its default augmentation and label smoothing, AdamW, and a cosine after a warm-up."""
    train, test = (datasets.ImageFolder(root / name, allow_empty=True) for name in ("train", "test"))
    network = timm.create_model(RESNET, pretrained=True, num_classes=len(train.classes))
    network.to(memory_format=torch.channels_last)
    data_config = timm.data.resolve_data_config({"img_size": side}, model=network)
    train.transform = timm.data.create_transform(**data_config, is_training=True)
    test.transform = timm.data.create_transform(**data_config)

    start = time.perf_counter()
    loader = create_loader(train, BATCH)
    optimizer = timm.optim.create_optimizer_v2(network, "adamw", lr=TIMM_RATE, weight_decay=0.05)
    scheduler, _ = timm.scheduler.create_scheduler_v2(
        optimizer, "cosine", epochs, warmup_epochs=epochs // 10, step_on_epochs=False, updates_per_epoch=len(loader)
    )
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    batches = (batch for _ in range(epochs) for batch in loader)
    for update, (images, labels) in enumerate(batches, start=1):
        optimizer.zero_grad()
        criterion(network(images.contiguous(memory_format=torch.channels_last)), labels).backward()
        optimizer.step()
        scheduler.step_update(update)
    seconds = time.perf_counter() - start

    with torch.no_grad():
        error_count = sum((network.eval()(x).argmax(dim=1) != y).sum().item() for x, y in DataLoader(test, BATCH))
    return Outcome(seconds, error_count / len(test))


def enlarged_sample(directory: Path, count: int = SAMPLE_COUNT) -> Path:
    """The shipped thumbnails as JPEG files, with the size and grain that make a photo slow to decode."""
    sample = Fashion(path=ROOT / "data" / "fashion-mnist")
    grain = np.random.default_rng(0).normal(0, 6, (375, 500, 3)).astype(np.float32)

    def write_photo(index: int) -> None:
        pixels = np.asarray(Image.fromarray(sample.images[index].permute(1, 2, 0).numpy()).resize((500, 375))) + grain
        path = directory / str(sample.targets[index]) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write_photo, range(count)))
    return directory


def split_photos(directory: Path, photos: list[Path]) -> Path:
    """Copy every fifth photo to test/, and the others to train/."""
    for index, photo in enumerate(photos):
        for part in ("train", "test"):  # torchvision numbers the classes by the directories that it finds.
            (directory / part / photo.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo, directory / ("train" if index % 5 else "test") / photo.parent.name / f"{index}.jpg")
    return directory


def create_photo_datasets(directory: Path, side: int) -> tuple[datasets.ImageFolder, datasets.ImageFolder]:
    """The training set, with Kindling's weak augmentation, and the test set."""
    square = [v2.Resize(side), v2.CenterCrop(side)]
    weak = [v2.RandomCrop(side, padding=side // 20, padding_mode="edge"), v2.RandomHorizontalFlip()]
    tensor = [*TO_FLOAT, v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)]
    train = datasets.ImageFolder(directory / "train", v2.Compose(square + weak + tensor), allow_empty=True)
    return train, datasets.ImageFolder(directory / "test", v2.Compose(square + tensor), allow_empty=True)


class Views(Dataset):
    def __init__(self, images: Tensor, transform: Any) -> None:
        self.pixels, self.transform = images.permute(0, 2, 3, 1).contiguous().numpy(), transform

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, row: int) -> list[Tensor]:
        return self.transform(Image.fromarray(self.pixels[row]))


def simclr(bench: Bench) -> None:
    small, full = create_simclr_sides(bench, test=0.97, epochs=1), create_simclr_sides(bench, test=0.2, epochs=EPOCHS)
    header(*VERSUS)
    bench.race(f"SimCLR, {EPOCHS} epochs", small, full)


def create_simclr_sides(bench: Bench, *, test: float, epochs: int) -> Sides:
    from lightly.loss import NTXentLoss
    from lightly.models.modules import SimCLRProjectionHead
    from lightly.transforms import SimCLRViewTransform
    from lightly.transforms.multi_view_transform import MultiViewTransform

    sample = Fashion(path=ROOT / "data" / "fashion-mnist")
    (split,) = holdout(sample.samples, test=test, repeats=1, seed=0)

    def compute_neighbor_error(body: nn.Module) -> float:
        """How often the five training images with the nearest features name the wrong class."""
        train, test = split.train, split.test[:2000]
        with torch.no_grad():
            old, new = (body.eval()(sample.images[rows] / 255).numpy() for rows in (train, test))
        return 1 - KNeighborsClassifier(metric="cosine").fit(old, sample.targets[train]).score(
            new, sample.targets[test]
        )

    def kindling() -> Outcome:
        same = f"data.batch_size={PAIRS} task.temperature={TEMPERATURE} trainer.max_epochs={epochs}".split()
        task = ["data=fashion", "model=convnet", "task=self_supervised", f"evaluation.test={test}"]
        metrics, run = bench.train(*task, *same)
        body = load(run / "model.ckpt").members[0].network.body
        return Outcome(metrics["fit_seconds"], compute_neighbor_error(body), metrics["updates"])

    def lightly() -> Outcome:
        # As Kindling's contrastive view: crop, mirror, recolour and cover a square, without blur or a turn of hue.
        colours = {"cj_prob": 1.0, "cj_strength": 1.0, "cj_bright": 0.7, "cj_contrast": 0.35, "cj_sat": 0.7}
        view = SimCLRViewTransform(28, min_scale=0.8, cj_hue=0.0, gaussian_blur=0.0, normalize=None, **colours)
        view = v2.Compose([view, v2.RandomErasing(p=1.0, scale=(0.0, 0.3), ratio=(1.0, 1.0), value=0.5)])
        encoder, loss = ConvNet(3, 256), NTXentLoss(TEMPERATURE)
        network = nn.Sequential(encoder.body, SimCLRProjectionHead(encoder.head.in_features, 256, 128))
        data = Views(sample.images[split.train], MultiViewTransform([view, view]))
        seconds, updates = run_training_loop(
            network, data, lambda a, b: loss(network(a), network(b)), 3e-3, batch=PAIRS, epochs=epochs
        )
        return Outcome(seconds, compute_neighbor_error(encoder.body), updates)

    return {"Kindling": kindling, "lightly": lightly}
