"""Every GPU timing. It downloads nothing: without --weights, ResNet-18 starts from random weights."""

import json
import time
from functools import partial
from pathlib import Path

import networks
import processes
import timm
import torch
from images import RESNET, create_photo_datasets, enlarged_sample, split_photos
from lightning import LightningModule, Trainer
from measure import CORES, VERSUS, Bench, Outcome, header, row, timed
from torch import Tensor, nn
from torch.utils.data import DataLoader

from kindling.data.images import ImageFolder
from kindling.data.images.files import list_images

DEVICE = "cuda"
DEFAULT_JOBS = ["model=relu", "data=credit", "data=credit evaluation=kfold", "data=fashion model=convnet"]
PHOTO_COUNT, SIDE, BATCH_SIZE, EPOCHS, LEARNING_RATE = 4000, 224, 64, 10, 1e-3


def run_all(bench: Bench) -> None:
    if not torch.cuda.is_available():
        print("\ngpu: skipped, as there is no CUDA device.")
        return
    header(*VERSUS)
    networks.race(bench, "small", kfold=False, device=DEVICE)
    networks.race(bench, "folds-small", kfold=True, device=DEVICE, repeats=1)
    time_finetuning(bench)
    time_default_jobs(bench)


def time_default_jobs(bench: Bench) -> None:
    """Whole processes, so that the start of CUDA counts."""
    header("Default job", "trainer.accelerator", "Device", "Fit s", "Command s", "Score")
    for index, job in enumerate(DEFAULT_JOBS):
        for accelerator in (DEVICE, "cpu"):
            run_dir = bench.folder / f"job-{index}-{accelerator}"
            arguments = [*job.split(), f"trainer.accelerator={accelerator}", f"run_dir={run_dir}"]
            seconds, _ = processes.process(bench, *processes.script(bench, "train", *arguments))
            metrics = json.loads((run_dir / "metrics.json").read_text())
            score = metrics["test"][metrics["metric"]]
            row(job, accelerator, metrics["device"], f"{metrics['fit_seconds']:.1f}", f"{seconds:.1f}", f"{score:.4g}")


def time_finetuning(bench: Bench) -> None:
    photos = list_images(bench.photos or enlarged_sample(bench.folder / "photos", count=PHOTO_COUNT))
    sides = []
    for paths, epochs in [(photos[:: len(photos) // 400 + 1], 1), (photos, EPOCHS)]:
        directory = split_photos(bench.folder / f"split-{epochs}", paths)
        arguments = bench, directory, epochs
        sides.append(
            {"Kindling": partial(finetune, *arguments), "stock Lightning": partial(finetune_stock, *arguments)}
        )
    bench.race(f"ResNet-18 at {SIDE} pixels", *sides, repeats=1)


def finetune(bench: Bench, directory: Path, epochs: int) -> Outcome:
    decoding_seconds = timed(lambda: ImageFolder(path=directory / "train", size=SIDE))  # fit_seconds leaves it out.
    overrides = ["data=images", f"data.path={directory}", f"data.size={SIDE}", f"data.batch_size={BATCH_SIZE}"]
    overrides += ["model=resnet18", f"model.size={SIDE}", f"model.pretrained={bench.weights or 'false'}"]
    overrides += [f"optimizer.lr={LEARNING_RATE}", "body_rate=1", "head_first=0", "data.flip=true"]
    overrides += [f"trainer.max_epochs={epochs}", "evaluation.validation=0", "data.near_copies=false"]
    metrics, _ = bench.train(*overrides, device=DEVICE)
    return Outcome(decoding_seconds + metrics["fit_seconds"], 1 - metrics["test"]["accuracy"], metrics["updates"])


class StockClassifier(LightningModule):
    def __init__(self, class_count: int, weights: Path | None) -> None:
        super().__init__()
        options = {"pretrained": True, "pretrained_cfg_overlay": {"file": str(weights)}} if weights else {}
        self.network = timm.create_model(RESNET, num_classes=class_count, **options)

    def training_step(self, batch: list[Tensor], batch_index: int) -> Tensor:
        loss = nn.functional.cross_entropy(self.network(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self) -> dict:
        optimizer = torch.optim.AdamW(self.parameters(), LEARNING_RATE, weight_decay=0.05)
        total_steps = int(self.trainer.estimated_stepping_batches)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=total_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def finetune_stock(bench: Bench, directory: Path, epochs: int) -> Outcome:
    """With a worker per core, and in the precision that Kindling uses."""
    train, test = create_photo_datasets(directory, SIDE)
    module = StockClassifier(len(train.classes), bench.weights)
    options = {"num_workers": CORES, "multiprocessing_context": "fork", "pin_memory": True}
    precision = "bf16-mixed" if bench.precision == "auto" else bench.precision
    start = time.perf_counter()
    trainer = Trainer(max_epochs=epochs, accelerator=DEVICE, devices=1, precision=precision, enable_progress_bar=False)
    trainer.fit(module, DataLoader(train, BATCH_SIZE, shuffle=True, persistent_workers=True, **options))
    seconds = time.perf_counter() - start
    network = module.network.to(DEVICE).eval()
    with torch.no_grad():
        batches = DataLoader(test, BATCH_SIZE, **options)
        error_count = sum((network(x.to(DEVICE)).argmax(dim=1).cpu() != y).sum().item() for x, y in batches)
    return Outcome(seconds, error_count / len(test), trainer.global_step)
