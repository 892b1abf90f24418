"""Ordinary LightningModules and data, each with one feature that Kindling has to leave as it is."""

from collections import defaultdict, deque

import lightning as L
import numpy as np
import torch
from lightning.pytorch.callbacks import EMAWeightAveraging, ModelCheckpoint, StochasticWeightAveraging
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, TensorDataset


def make_samples(count, seed):
    inputs = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return inputs, inputs.sum(1, keepdim=True)


class Data(L.LightningDataModule):
    def __init__(self, token=None):
        super().__init__()
        self.save_hyperparameters()

    def make_loader(self, count, seed, **options):
        return DataLoader(TensorDataset(*make_samples(count, seed)), batch_size=16, **options)

    def train_dataloader(self):
        return self.make_loader(64, 0, shuffle=True)

    def val_dataloader(self):
        return self.make_loader(16, 1)

    def test_dataloader(self):
        return self.make_loader(16, 2)

    def predict_dataloader(self):
        return self.make_loader(4, 3)


class ScaledData(Data):
    """Fits a scikit-learn scaler in `setup("fit")`, and keeps it through Lightning's `state_dict`."""

    def setup(self, stage):
        if stage == "fit":
            self.scaler = StandardScaler().fit(50 + 10 * make_samples(64, 0)[0].numpy())

    def state_dict(self):
        return {"scaler": self.scaler}

    def load_state_dict(self, state):
        self.scaler = state["scaler"]

    def make_loader(self, count, seed, **options):
        inputs, targets = make_samples(count, seed)
        scaled = torch.from_numpy(self.scaler.transform(50 + 10 * inputs.numpy()))
        return DataLoader(TensorDataset(scaled, targets), batch_size=16, **options)


class FileData(Data):
    def setup(self, stage):
        self.dataset = TensorDataset(*torch.load("samples.pt"))

    def train_dataloader(self):
        return DataLoader(self.dataset, batch_size=16, shuffle=True)


class Regressor(L.LightningModule):
    """Its validation loss falls in every epoch, so the best epoch is the last."""

    def __init__(self, lr=0.05, token=None):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Linear(4, 1)

    def forward(self, inputs):
        return self.net(inputs)

    def compute_loss(self, batch):
        return F.mse_loss(self(batch[0]), batch[1])

    def training_step(self, batch):
        return self.compute_loss(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.compute_loss(batch))

    def test_step(self, batch):
        self.log("test_loss", self.compute_loss(batch))

    def predict_step(self, batch):
        return self(batch[0])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


class LossParts(Regressor):
    def validation_step(self, batch):
        self.log_dict({"val_reg_loss": float(self.current_epoch), "val_loss": self.compute_loss(batch)})


class AmbiguousLoss(Regressor):
    def validation_step(self, batch):
        self.log_dict({"val_kl_loss": float(self.current_epoch), "val_fit_loss": self.compute_loss(batch)})


class Averaged(Regressor):
    """Its logged loss is lowest in the first epoch, before averaging starts."""

    def validation_step(self, batch):
        self.log("val_loss", float(self.current_epoch))

    def configure_callbacks(self):
        return [StochasticWeightAveraging(swa_lrs=0.05, swa_epoch_start=2, annealing_epochs=1)]


class AveragedBatchNorm(Averaged):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 1))


class MovingAverage(Regressor):
    def configure_callbacks(self):
        return [EMAWeightAveraging(decay=0.5)]


class RoundedAtEnd(Regressor):
    def on_train_end(self):
        self.net.weight.data.round_()


class OwnCheckpoint(Regressor):
    """Its score peaks in the third epoch, and its loss is lowest in the last."""

    every_n_epochs = 1

    def validation_step(self, batch):
        self.log_dict({"val_loss": self.compute_loss(batch), "val_dice": -abs(self.current_epoch - 2.2)})

    def configure_callbacks(self):
        return [ModelCheckpoint(monitor="val_dice", mode="max", every_n_epochs=self.every_n_epochs)]

    def on_fit_end(self):
        self.best_path = self.trainer.checkpoint_callback.best_model_path
        assert self.best_path.endswith(".ckpt")


class SparseCheckpoint(OwnCheckpoint):
    every_n_epochs = 2


class ExtraState(OwnCheckpoint):
    """Its predictions depend on state that changes in every epoch, and that only its hooks save."""

    offset = np.zeros(1, dtype=np.float32)

    def on_validation_epoch_end(self):
        self.offset = np.full(1, self.current_epoch, dtype=np.float32)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["config"] = {"offset": self.offset}
        checkpoint["counts"] = defaultdict(int, epochs=self.current_epoch)

    def on_load_checkpoint(self, checkpoint):
        self.offset = checkpoint["config"]["offset"]

    def predict_step(self, batch):
        return self(batch[0]) + torch.from_numpy(self.offset)


class UnloadableState(Regressor):
    def on_save_checkpoint(self, checkpoint):
        checkpoint["history"] = deque([1, 2])


class Threshold(Regressor):
    def __init__(self):
        super().__init__()
        self.register_buffer("threshold", torch.zeros(()))

    def on_validation_epoch_end(self):
        self.threshold.fill_(self.current_epoch)


class BuiltInSetup(Regressor):
    def __init__(self, lr=0.05):
        super().__init__(lr)
        del self.net

    def setup(self, stage):
        if not hasattr(self, "net"):
            self.net = nn.Linear(4, 1)


class ExtraHead(Regressor):
    def __init__(self, lr=0.05):
        super().__init__(lr)
        self.extra = nn.Linear(4, 2)


class NonStrict(ExtraHead):
    def __init__(self, lr=0.05):
        super().__init__(lr)
        self.strict_loading = False


class Compiled(Regressor):
    def __init__(self, lr=0.05):
        super().__init__(lr)
        self.net = torch.compile(self.net, backend="eager")


class ObjectArguments(Regressor):
    def __init__(self, net, optimizer):
        super(Regressor, self).__init__()
        self.save_hyperparameters(logger=False)
        self.net = net

    def configure_optimizers(self):
        return self.hparams.optimizer(self.parameters())


class Broadcasting(Regressor):
    def training_step(self, batch):
        return nn.MSELoss()(self(batch[0]), batch[1][:, 0])


class ReturnsNone(Regressor):
    def training_step(self, batch):
        self.compute_loss(batch)


class LeftInEvalMode(Regressor):
    def __init__(self):
        super().__init__()
        self.net.eval()


class Indexed(Dataset):
    """The first input value identifies a sample. `sample_count` may be a file that holds the number."""

    def __init__(self, sample_count=100, repeats=1, noise=0.0, token=None, transform=None):
        self.sample_count = sample_count if isinstance(sample_count, int) else int(open(sample_count).read())  # noqa: PTH123, SIM115
        self.repeats, self.noise = repeats, noise
        self.labels = torch.randint(2, (1000,), generator=torch.Generator().manual_seed(0)).tolist()

    def __len__(self):
        return self.sample_count * self.repeats

    def __getitem__(self, index):
        index %= self.sample_count
        augmentation = self.noise * (1 + torch.rand(())) if self.noise else 0.0
        return torch.tensor([index, augmentation, 0, 0], dtype=torch.float32), self.labels[index]


BATCHES = defaultdict(list)  # the inputs that `Recorder` and `Network` received, by stage


class Recorder(Regressor):
    def compute_loss(self, batch):
        BATCHES[self.trainer.state.stage.value].append(batch[0])
        return F.mse_loss(self(batch[0] / 100)[:, 0], batch[1].float())


class Network(nn.Sequential):
    """It has no attribute `head`. `pretrained` is a file of weights."""

    arguments = []

    def __init__(self, pretrained=None, token=None):
        super().__init__(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
        self.arguments.append({"pretrained": pretrained, "token": token})
        if pretrained:
            self.load_state_dict(torch.load(pretrained))

    def forward(self, inputs):
        BATCHES["train" if self.training else "eval"].append(inputs)
        return super().forward(inputs / 100)


class Images(TensorDataset):
    def __init__(self):
        images = torch.rand(20, 3, 16, 16, generator=torch.Generator().manual_seed(0))
        super().__init__(images, torch.arange(20) % 2)
