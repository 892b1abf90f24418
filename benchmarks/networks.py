"""The same network, rows, batch size and updates in Kindling, stock Lightning and scikit-learn."""

import itertools
import time
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean, median

import numpy as np
import pandas as pd
import torch
from lightning import LightningDataModule, LightningModule, Trainer, seed_everything
from measure import VERSUS, Bench, Outcome, Sides, header, timed
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor
from sklearn.utils.parallel import Parallel, delayed
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MeanSquaredError

DEPTH, RATE, FOLDS = 3, 1e-3, 10
Splits = list[tuple[np.ndarray, np.ndarray]]  # training and test rows


@dataclass(frozen=True, kw_only=True)
class Size:
    inputs: int
    width: int
    batch: int
    batches: int  # per epoch; a multiple of 9, so that nine folds of ten are whole batches
    epochs: int
    is_custom: bool = False  # whether the network is `Residual`

    def tiny(self) -> Size:
        return replace(self, batches=9, epochs=1)

    def layers(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise([self.inputs, *[self.width] * DEPTH, 1]))


SIZES = {
    "small": Size(inputs=56, width=100, batch=64, batches=180, epochs=22),
    "medium": Size(inputs=8, width=256, batch=256, batches=72, epochs=25),
    "large": Size(inputs=54, width=512, batch=1024, batches=45, epochs=8),
}
SIZES |= {"folds-small": replace(SIZES["small"], epochs=9), "folds-medium": replace(SIZES["medium"], epochs=11)}
SIZES |= {"small-long": replace(SIZES["small"], epochs=278), "small-custom": replace(SIZES["small"], is_custom=True)}


class Residual(nn.Module):
    """A network as a user would write it, with LayerNorm and skip connections."""

    def __init__(self, inputs: int, outputs: int, *, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        blocks = [nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU()) for _ in range(DEPTH - 1)]
        self.blocks = nn.ModuleList(blocks)
        self.head = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


def synthetic(rows: int, inputs: int) -> pd.DataFrame:
    """Normal inputs, and a target `y` that is a smooth function of them plus noise of deviation 0.1."""
    random = np.random.default_rng(0)
    mix = random.standard_normal((inputs, 8), dtype=np.float32) / inputs**0.5
    x = random.standard_normal((rows, inputs), dtype=np.float32)
    signal = np.sin(1.5 * x @ mix).sum(axis=1)
    y = signal / signal.std() + 0.1 * random.standard_normal(rows, dtype=np.float32)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


class Stock(LightningModule):
    """What Lightning's tutorials teach."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.network = nn.Sequential(*[part for pair in size.layers() for part in (nn.Linear(*pair), nn.ReLU())][:-1])
        if size.is_custom:
            self.network = Residual(size.inputs, 1, width=size.width)
        self.error = MeanSquaredError()

    def training_step(self, batch: list[Tensor], batch_index: int) -> Tensor:
        x, y = batch
        predicted = self.network(x)[:, 0]
        loss = nn.functional.mse_loss(predicted, y)
        self.error(predicted, y)
        self.log("train_loss", loss)
        self.log("train_mse", self.error)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=RATE)


def stock_lightning(size: Size, x: Tensor, y: Tensor, splits: Splits, device: str) -> Outcome:
    seconds, errors = 0.0, []
    for train, test in splits:
        module = Stock(size)
        loader = DataLoader(TensorDataset(x[train], y[train]), batch_size=size.batch, shuffle=True)
        start = time.perf_counter()
        trainer = Trainer(max_epochs=size.epochs, accelerator=device, devices=1, enable_progress_bar=False)
        trainer.fit(module, loader)
        seconds += time.perf_counter() - start
        errors.append(nn.functional.mse_loss(module.cpu().network(x[test])[:, 0], y[test]).item())
    return Outcome(seconds, mean(errors) ** 0.5, trainer.global_step)


def scikit_learn(size: Size, x: np.ndarray, y: np.ndarray, splits: Splits) -> Outcome:
    options = {"batch_size": size.batch, "learning_rate_init": RATE, "alpha": 0, "random_state": 0}
    options |= {"max_iter": size.epochs, "n_iter_no_change": size.epochs}
    options |= {"hidden_layer_sizes": [size.width] * DEPTH}
    jobs = [delayed(MLPRegressor(**options).fit)(x[train], y[train]) for train, _ in splits]
    start = time.perf_counter()
    models = Parallel(n_jobs=-1 if len(jobs) > 1 else 1)(jobs)
    seconds = time.perf_counter() - start
    predicted = np.concatenate([model.predict(x[test]) for model, (_, test) in zip(models, splits, strict=True)])
    actual = np.concatenate([y[test] for _, test in splits])
    return Outcome(seconds, root_mean_squared_error(actual, predicted), models[0]._optimizer.t)


def sides(bench: Bench, size: Size, *, kfold: bool, device: str = "cpu") -> Sides:
    table = synthetic(size.batch * size.batches * FOLDS // (FOLDS - 1), size.inputs)
    x, y = table.drop(columns="y").to_numpy().copy(order="C"), table["y"].to_numpy().copy()
    splits = list(KFold(FOLDS, shuffle=True, random_state=0).split(x))[: FOLDS if kfold else 1]  # as Kindling's
    files = {part: bench.folder / f"{part}-{len(table)}.parquet" for part in ("all", "train", "test")}
    for file, rows in zip(files.values(), [table.index, *splits[0]], strict=True):
        table.loc[rows].to_parquet(file, index=False)
    same = (
        f"data=table data.target=y data.batch_size={size.batch} data.clip=false evaluation.validation=0 members=1 "
        f"optimizer.lr={RATE} optimizer.weight_decay=0 optimizer.betas=[0.9,0.999] schedule=constant "
        f"trainer.max_epochs={size.epochs} patience=null muon=false data.transform=none data.linear_start=false"
    ).split()
    if size.is_custom:
        (bench.folder / "model").mkdir(exist_ok=True)
        (bench.folder / "model" / "residual.yaml").write_text(f"_target_: networks.Residual\nwidth: {size.width}\n")
        same += [f"--config-dir={bench.folder}", "model=residual"]
    else:
        same += [f"model.width={size.width}", f"model.depth={DEPTH}", "model.embedding=null", "model.skip=false"]
    one = [f"data.path={files['train']}", f"data.test_path={files['test']}"]
    ten = [f"data.path={files['all']}", "evaluation=kfold", f"evaluation.folds={FOLDS}"]

    def kindling(data: list[str]) -> Outcome:
        metrics, _ = bench.train(*same, *data, device=device)
        return Outcome(metrics["fit_seconds"], metrics["test"]["rmse"], metrics["updates"])

    found: Sides = {
        "Kindling": lambda: kindling(ten if kfold else one),
        "stock Lightning": lambda: stock_lightning(size, torch.from_numpy(x), torch.from_numpy(y), splits, device),
    }
    if device == "cpu" and not size.is_custom:
        found["scikit-learn"] = lambda: scikit_learn(size, x, y, splits)
    if bench.name == "small-long":  # Lightning would take minutes, at the same ratio as in `small`.
        del found["stock Lightning"]
    if kfold:
        found["one Kindling network"] = lambda: kindling(one)
    return found


def race(bench: Bench, name: str, *, kfold: bool, device: str = "cpu", repeats: int | None = None) -> list[Outcome]:
    small, full = (sides(bench, size, kfold=kfold, device=device) for size in (SIZES[name].tiny(), SIZES[name]))
    return bench.race(name if device == "cpu" else f"{name} on {device}", small, full, repeats=repeats)


def single(bench: Bench) -> None:
    header(*VERSUS)
    runs = race(bench, bench.name, kfold=False)
    if bench.name == "large":
        weights = [inputs * outputs for inputs, outputs in SIZES["large"].layers()]
        per_update = 2 * SIZES["large"].batch * (3 * sum(weights) - weights[0])  # the inputs need no gradient
        achieved = median(per_update * run.updates / run.seconds for run in runs) / 1e9
        fp32, bf16 = matrix_rate(torch.float32), matrix_rate(torch.bfloat16)
        print(f"\nlarge: {achieved:.0f} GFLOP/s; a bare matrix product: {fp32:.0f} in fp32, {bf16:.0f} in bf16.")


def matrix_rate(dtype: torch.dtype, side: int = 1024) -> float:
    """GFLOP/s of torch's product of two square matrices, at its best of 5."""
    a, b = torch.randn(2, side, side).to(dtype)
    return 2 * side**3 / min(timed(lambda: a @ b) for _ in range(5)) / 1e9


def folds(bench: Bench) -> None:
    header(*VERSUS)
    race(bench, bench.name, kfold=True)


class Validated(Stock):
    def __init__(self, name: str) -> None:
        super().__init__(SIZES[name])

    def validation_step(self, batch: list[Tensor], batch_index: int) -> None:
        self.log("val_loss", nn.functional.mse_loss(self.network(batch[0])[:, 0], batch[1]))


class Rows(LightningDataModule):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.size = SIZES[name]
        table = torch.tensor(synthetic(self.size.batch * self.size.batches * 10 // 9, self.size.inputs).to_numpy())
        self.train, self.validation = (
            TensorDataset(part[:, :-1], part[:, -1]) for part in table.split(len(table) * 9 // 10)
        )

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.train, batch_size=self.size.batch, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.validation, batch_size=self.size.batch)


def own_module(bench: Bench) -> None:
    """One LightningModule through train.py, and under a bare Trainer with Lightning's default logger and checkpoint."""
    for group, kind in {"model": "Validated", "data": "Rows"}.items():
        (bench.folder / group).mkdir()
        (bench.folder / group / "own.yaml").write_text(f"_target_: networks.{kind}\nname: small\n")

    def ours(name: str, epochs: int) -> Outcome:
        own = [f"--config-dir={bench.folder}", "model=own", "data=own", f"model.name={name}", f"data.name={name}"]
        metrics, _ = bench.train(*own, f"trainer.max_epochs={epochs}")
        return Outcome(metrics["fit_seconds"], metrics["validation"]["val_loss"] ** 0.5, metrics["updates"])

    def bare(name: str, epochs: int) -> Outcome:
        seed_everything(0)
        rows, module, start = Rows(name), Validated(name), time.perf_counter()
        trainer = Trainer(max_epochs=epochs, accelerator="cpu", devices=1, enable_progress_bar=False)
        trainer.fit(module, rows)
        return Outcome(
            time.perf_counter() - start, trainer.callback_metrics["val_loss"].item() ** 0.5, trainer.global_step
        )

    header(*VERSUS)
    for name, epochs in {"small": 10, "large": 4}.items():
        short, full = (
            {"Kindling": partial(ours, name, n), "bare Trainer": partial(bare, name, n)} for n in (1, epochs)
        )
        bench.race(f"module, {name}", short, full)
