"""Code as a user brings it. It knows nothing of Kindling."""

import logging

import lightning as L
import torch
import torchmetrics
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset


class Sequences(Dataset):
    """Ragged sequences of numbers. The class is whether their mean is positive."""

    def __init__(self, count, seed, noise=0.0):
        self.noise = noise
        random = torch.Generator().manual_seed(seed)
        self.items = [
            torch.randn(int(length), generator=random) for length in torch.randint(2, 9, (count,), generator=random)
        ]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        values = self.items[index]
        augmented = values + self.noise * torch.randn_like(values) if self.noise else values
        return augmented, int(values.mean() > 0)


def as_dict(items):
    values, labels = zip(*items, strict=True)
    return {"values": pad_sequence(values, batch_first=True), "labels": torch.tensor(labels)}


def as_pair(items):
    batch = as_dict(items)
    return {"values": batch["values"]}, batch["labels"]


class SequenceData(L.LightningDataModule):
    def __init__(self, batch_size=16, path=5, labels=0.75):
        super().__init__()
        self.save_hyperparameters()

    def create_loader(self, count, seed, **options):
        return DataLoader(Sequences(count, seed), batch_size=self.hparams.batch_size, collate_fn=as_dict, **options)

    def train_dataloader(self):
        return self.create_loader(96, 0, shuffle=True)

    def val_dataloader(self):
        return self.create_loader(40, 1)

    def test_dataloader(self):
        return self.create_loader(41, 2)

    def predict_dataloader(self):
        return self.create_loader(self.hparams.path, 2)


class Pooled(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, width), nn.Dropout(0.1), nn.Tanh(), nn.Linear(width, 2))

    def forward(self, batch):
        return self.layers(batch["values"].sum(dim=1, keepdim=True))


class Classifier(L.LightningModule):
    def __init__(self, net, optimizer, ratio=0.5, fail_at=None, count_steps=False):
        super().__init__()
        self.save_hyperparameters(ignore=["net"])
        self.net, self.accuracy = net, torchmetrics.Accuracy("multiclass", num_classes=2)
        logging.getLogger(__name__).info("the classifier is built")

    def training_step(self, batch):
        if self.current_epoch == self.hparams.fail_at:
            raise ValueError("a bug of my own")
        loss = F.cross_entropy(self.net(batch), batch["labels"])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch):
        logits = self.net(batch)
        self.log("val/loss", F.cross_entropy(logits, batch["labels"]), batch_size=len(logits), sync_dist=True)
        self.log("val/epoch", float(self.current_epoch), batch_size=1)

    def test_step(self, batch):
        self.accuracy(self.net(batch), batch["labels"])
        self.log("test/acc", self.accuracy)
        self.log("test/loss", F.cross_entropy(self.net(batch), batch["labels"]), batch_size=len(batch["labels"]))

    def predict_step(self, batch):
        return {"label": self.net(batch).argmax(dim=1), "logit": self.net(batch)}

    def configure_optimizers(self):
        if self.hparams.count_steps:
            self.steps = self.trainer.estimated_stepping_batches  # This makes the DataLoader early.
        optimizer = self.hparams.optimizer(self.parameters())
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, factor=self.hparams.ratio, patience=1, threshold=0.5
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, "monitor": "val/loss"}}


class Manual(L.LightningModule):
    """Two optimizers, its own data, no validation, and a step that returns nothing."""

    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 1)

    def train_dataloader(self):
        return DataLoader(torch.randn(32, 3), batch_size=8, shuffle=True)

    def training_step(self, batch):
        for optimizer in self.optimizers():
            optimizer.zero_grad()
            self.manual_backward(self.second(self.first(batch)).square().mean())
            optimizer.step()

    def configure_optimizers(self):
        return [torch.optim.SGD(layer.parameters(), lr=0.1) for layer in (self.first, self.second)]


class Points(Dataset):
    """The target is a class, a number or a mask."""

    def __init__(self, kind, count=300, seed=0):
        self.inputs, self.kind = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed)), kind

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        x = self.inputs[index]
        return x, {"class": int(x[:3].argmax()), "number": 3 * x[0] + 20, "mask": (x > 0).float()}[self.kind]


class Supervised(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)

    def training_step(self, batch):
        return F.cross_entropy(self.layer(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch))

    def test_step(self, batch):
        self.log("samples", float(len(batch[0])), reduce_fx="sum")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


def dice_loss(logits, masks):
    probabilities = logits.sigmoid()
    return 1 - 2 * (probabilities * masks).sum() / (probabilities.sum() + masks.sum())
