"""The user's code that the stored checkpoints name."""

import lightning as L
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import Dataset


class Points(Dataset):
    def __init__(self, count):
        self.inputs = torch.sin(torch.arange(4.0 * count).square()).view(count, 4)

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        return self.inputs[index], int(self.inputs[index, :3].argmax())


class Network(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, 3))


class Classifier(L.LightningModule):
    def __init__(self, network, lr):
        super().__init__()
        self.save_hyperparameters(ignore=["network"])
        self.network = network

    def training_step(self, batch):
        return F.cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch))

    def test_step(self, batch):
        self.log("test_loss", self.training_step(batch))

    def predict_step(self, batch):
        return {"logit": self.network(batch[0])}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)
