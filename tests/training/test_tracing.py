"""Tracing and vectorization change the speed of a run, and never its result."""

import itertools
import random
import time

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from kindling.networks.mlp import MLP
from kindling.tasks.supervised import Supervised
from tests.support.runs import have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

# 105 batches of two sizes make two executions per epoch.
OPTIONS = ["data=table", "data.path=table.csv", "data.target=y", "baselines=false", "model.width=8"]
OPTIONS += ["data.batch_size=4", "trainer.max_epochs=2", "evaluation.validation=0.2", "trainer.precision=32-true"]
GLOBAL_COUNTS = {"updates": 0}


@pytest.fixture(autouse=True)
def table_file(train):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(652, 3)), columns=["a", "b", "noise"])
    frame.assign(y=frame["a"] * frame["b"] + frame.pop("noise")).to_csv("table.csv", index=False)


def read_scalars(run, tag):
    return [(event.step, pytest.approx(event.value, rel=1e-3)) for event in load_events(run).Scalars(tag)]


def load_events(run):
    return EventAccumulator(str(run.folder)).Reload()


class Normalized(MLP):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        width = options["width"]
        self.body.extend([nn.BatchNorm1d(width), nn.Dropout(0.2), nn.LayerNorm(width)])


class Logging(Supervised):
    def training_step(self, batch, batch_index):
        loss = super().training_step(batch, batch_index)
        self.log("squared", loss**2, on_epoch=True)
        self.log_dict({"constant": 3.0})
        return {"loss": loss}


class LearnedScale(Supervised):
    """Pure, although it has its own parameter, builds a list, and accumulates into a literal tensor."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.log_scale = nn.Parameter(torch.zeros(1))

    def training_step(self, batch, batch_index):
        terms = [super().training_step(batch, batch_index) / self.log_scale.exp()]
        terms.append(self.log_scale * np.sqrt(0.25))
        factor = torch.tensor(1.0, device=next(self.parameters()).device)
        factor += 1
        return factor * sum(terms)


@pytest.mark.parametrize(
    "options",
    [
        ["members=2", "+trainer.gradient_clip_val=0.5", "muon=true"],
        ["members=1", "model.dropout=0.1", "schedule=onecycle", "muon=true"],
        ["members=1", "optimizer.fused=false", "schedule=step", "schedule.step_size=1"],
        [
            "members=1",
            "optimizer=sgd",
            "optimizer.momentum=0.9",
            "model._target_=tests.training.test_tracing.Normalized",
        ],
        ["members=2", "optimizer=sgd", "model._target_=tests.training.test_tracing.Normalized"],
        ["members=1", "task._target_=tests.training.test_tracing.LearnedScale"],
        ["members=2", "task._target_=tests.training.test_tracing.LearnedScale"],
    ],
    ids=" ".join,
)
def test_a_traced_run_has_the_weights_and_curves_of_the_plain_loop(train, replays, options):
    common = [*OPTIONS, "trainer.accelerator=cpu", "model.skip=false", *options]
    plain = train(*common, "trace=false")
    assert not replays
    traced = train(*common)
    assert len(replays) >= 200 and "plain loop" not in traced.printed
    torch.testing.assert_close(traced.weights, plain.weights, atol=1e-3, rtol=1e-3)
    assert traced.metrics["updates"] == plain.metrics["updates"] == 210
    train_tag, validation_tag = sorted(tag for tag in load_events(plain).Tags()["scalars"] if "loss/" in tag)
    for tag in (train_tag, validation_tag, "train/learning_rate"):
        assert read_scalars(traced, tag) == [(event.step, event.value) for event in load_events(plain).Scalars(tag)]


@pytest.mark.parametrize("member_count", [1, 2])
def test_logged_values_reach_tensorboard_as_in_the_plain_loop(train, replays, member_count):
    common = [
        *OPTIONS,
        "trainer.accelerator=cpu",
        f"members={member_count}",
        "task._target_=tests.training.test_tracing.Logging",
    ]
    plain, traced = load_events(train(*common, "trace=false")), train(*common)
    assert replays
    for tag in ("squared_step", "squared_epoch", "constant"):
        assert read_scalars(traced, tag) == [(event.step, event.value) for event in plain.Scalars(tag)] != []


class Scaled(Supervised):
    """A subclass's factor multiplies the loss."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.count = 0
        self.counter = iter(range(1, 1000))
        self.history = []
        self.generator = np.random.default_rng(0)

    def training_step(self, batch, batch_index):
        return self.compute_factor(batch, batch_index) * super().training_step(batch, batch_index)


class EpochDependent(Scaled):
    def compute_factor(self, batch, batch_index):
        return 1.0 if self.current_epoch == 0 else 0.0


class IndexDependent(Scaled):
    def compute_factor(self, batch, batch_index):
        return 5.0 if batch_index == 50 else 1.0


class Counting(Scaled):
    def compute_factor(self, batch, batch_index):
        self.count += 1
        return 1.0 if self.count % 100 else 5.0


class Appending(Scaled):
    def compute_factor(self, batch, batch_index):
        self.history.append(None)
        return 1.0 if len(self.history) % 100 else 5.0


class Iterating(Scaled):
    def compute_factor(self, batch, batch_index):
        return 1.0 if next(self.counter) % 100 else 5.0


class Uncopyable(Iterating):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.counter = itertools.count()


class GlobalCounting(Scaled):
    def compute_factor(self, batch, batch_index):
        GLOBAL_COUNTS["updates"] += 1
        return 1.0


class OwnGenerator(Scaled):
    def compute_factor(self, batch, batch_index):
        return self.generator.uniform()


class ClockReading(Scaled):
    def compute_factor(self, batch, batch_index):
        return 1.0 if time.time() else 0.0


class ValueBranching(Scaled):
    def compute_factor(self, batch, batch_index):
        return 5.0 if batch.targets.max() > 3 else 1.0


class ValueListing(Scaled):
    def compute_factor(self, batch, batch_index):
        return abs(batch.targets.tolist()[0][0])


class Masking(Scaled):
    def compute_factor(self, batch, batch_index):
        return 1.0 + len(batch.targets[batch.targets > 0])


class Hooked(Scaled):
    def compute_factor(self, batch, batch_index):
        return 1.0 / (1 + self.count)

    def on_train_epoch_end(self):
        self.count += 1


class Reseeding(Scaled):
    def compute_factor(self, batch, batch_index):
        torch.manual_seed(0)
        return torch.rand(())


class ValidationCounting(Scaled):
    def compute_factor(self, batch, batch_index):
        return 1.0 / (1 + self.count)

    def validation_step(self, batch, batch_index):
        self.count += 1
        return super().validation_step(batch, batch_index)


class OwnOptimizer(Supervised):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1 / self.trainer.estimated_stepping_batches)


class MaxNorm(MLP):
    def forward(self, x):
        self.head.weight.data = self.head.weight.data.renorm(2, 0, 1.0)
        return super().forward(x)


class Closure(MLP):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.forward = lambda x: MLP.forward(self, x)


class MaskedGradient(MLP):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.head.weight.register_hook(lambda gradient: gradient * (gradient > 0))


class Recurrent(MLP):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.lstm = nn.LSTM(1, 1, batch_first=True)

    def forward(self, x):
        return super().forward(self.lstm(x[..., None])[0])


class Permuting(MLP):
    def __init__(self, inputs, outputs, **options):
        super().__init__(inputs, outputs, **options)
        self.signs = torch.randn(inputs).sign()

    def forward(self, x):
        return super().forward(x * self.signs.to(x.device))


class LayerDrop(MLP):
    def forward(self, x):
        return super().forward(x) * (random.random() >= 0.01)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("task._target_=tests.training.test_tracing.EpochDependent", "reads the trainer"),
        ("task._target_=tests.training.test_tracing.IndexDependent", "reads the batch index"),
        ("task._target_=tests.training.test_tracing.Counting", "changes count"),
        ("task._target_=tests.training.test_tracing.Appending", "changes a list"),
        ("task._target_=tests.training.test_tracing.Iterating", "advances an iterator"),
        ("task._target_=tests.training.test_tracing.Uncopyable", "deepcopy raised TypeError"),
        ("task._target_=tests.training.test_tracing.GlobalCounting", "changes updates"),
        ("task._target_=tests.training.test_tracing.OwnGenerator", "calls numpy.uniform"),
        ("task._target_=tests.training.test_tracing.ClockReading", "calls time.time"),
        ("task._target_=tests.training.test_tracing.ValueBranching", "reads a tensor's values"),
        ("task._target_=tests.training.test_tracing.ValueListing", "reads a tensor's values"),
        ("task._target_=tests.training.test_tracing.Masking", "reads a tensor's values"),
        ("task._target_=tests.training.test_tracing.Hooked", "overrides on_train_epoch_end"),
        ("task._target_=tests.training.test_tracing.Reseeding", "calls torch.random.manual_seed"),
        ("task._target_=tests.training.test_tracing.ValidationCounting", "validation step changes count"),
        ("task._target_=tests.training.test_tracing.OwnOptimizer", "overrides configure_optimizers"),
        ("optimizer._target_=torch.optim.Adafactor ~optimizer.betas ~optimizer.fused", "the optimizer is Adafactor"),
        ("model._target_=tests.training.test_tracing.MaxNorm", "assigns to a tensor's .data"),
        ("model._target_=tests.training.test_tracing.Closure", "through a closure"),
        ("model._target_=tests.training.test_tracing.MaskedGradient", "gradient hook"),
        ("model._target_=tests.training.test_tracing.LayerDrop", "calls random.random"),
    ],
)
def test_an_impure_step_runs_in_the_plain_loop_and_the_run_says_why(train, replays, override, cause):
    common = [*OPTIONS, "members=2", "data.batch_size=64", *override.split()]
    automatic = train(*common)
    (line,) = [line for line in automatic.printed.splitlines() if "plain loop" in line]
    assert cause in line and not replays
    assert have_same_weights(automatic.weights, train(*common, "side_by_side=false", "trace=false").weights)


@pytest.mark.parametrize("network", ["Recurrent", "Permuting"])
def test_a_network_that_vmap_cannot_stack_trains_as_it_does_alone(train, network):
    common = [
        *OPTIONS,
        "members=2",
        "data.batch_size=64",
        "muon=false",
        f"model._target_=tests.training.test_tracing.{network}",
    ]
    automatic, alone = train(*common), train(*common, "side_by_side=false", "trace=false")
    assert "side by side" not in automatic.printed
    torch.testing.assert_close(automatic.weights, alone.weights)


@pytest.mark.parametrize(("width", "expected"), [(8, 1), (1024, 2)])
def test_only_a_tiny_network_trains_on_one_thread(train, replays, width, expected):
    previous_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        train(*OPTIONS, "trainer.accelerator=cpu", "members=1", "data.batch_size=64", f"model.width={width}")
        assert set(replays) == {expected} and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(previous_count)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        ["members=2", "+trainer.gradient_clip_val=0.5", "muon=true"],
        ["members=1", "schedule=onecycle"],
        ["members=2", "compile=true"],
        [
            "members=2",
            "optimizer=sgd",
            "model._target_=tests.training.test_tracing.Normalized",
            "task._target_=tests.training.test_tracing.Logging",
        ],
    ],
    ids=" ".join,
)
def test_a_cuda_graph_gives_the_weights_of_the_plain_loop(train, monkeypatch, options):
    replayed, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: replayed.append(self) or replay(self))
    common = [*OPTIONS, "trainer.accelerator=cuda", "model.skip=false", *options]
    traced, plain = train(*common), train(*common, "trace=false", "compile=false")
    assert len(replayed) >= 200
    torch.testing.assert_close(traced.weights, plain.weights, atol=5e-3, rtol=5e-3)
