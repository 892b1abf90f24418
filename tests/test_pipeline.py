"""Facts that can be worked out by hand or by another method."""

import numpy as np
import pandas as pd
import pytest
import torch

import kindling
from kindling.core.sampling import BatchSampler
from kindling.networks.embeddings import PiecewiseLinearEmbedding
from kindling.networks.mlp import MLP
from kindling.tasks import schedules
from kindling.tasks.muon import Muon, orthogonalize
from kindling.tasks.self_supervised import compute_contrastive_loss
from kindling.training.linear_kernels import use_convolution_kernels
from tests.support.runs import have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")


def test_full_batch_descent_reaches_least_squares(train, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3)) * [1, 50, 0.01] + [0, 300, 0]
    frame = pd.DataFrame(x, columns=list("abc")).assign(y=7 + x @ [2, -0.1, 90] + random.normal(size=200))
    frame.to_csv("t.csv", index=False)
    descent = ["model=linear", "optimizer=sgd", "optimizer.lr=0.3", "data.batch_size=null", "schedule=constant"]
    run = train(
        "data=table",
        "data.path=t.csv",
        "data.target=y",
        *descent,
        "members=1",
        "evaluation.validation=0",
        "updates=200",
    )
    test = run.predictions["row"].to_numpy()
    design, learned = np.c_[x, np.ones(200)], np.setdiff1d(np.arange(200), test)
    solution = np.linalg.lstsq(design[learned], frame["y"].to_numpy()[learned])[0]
    np.testing.assert_allclose(run.predictions["predicted"], design[test] @ solution, atol=1e-3)
    assert run.metrics["updates"] == 200


def test_yesterday_plus_500(train):
    model = kindling.load(train("model=linear", "data.lags=1", "data.calendar=[]", "members=1").checkpoint)
    model.members[0].load_state_dict(
        model.members[0].state_dict()
        | {"network.head.weight": torch.ones(1, 1), "network.head.bias": torch.tensor([500.0])}
        | {"scaler.center": torch.zeros(1), "scaler.gain": torch.ones(1)}
        | {"center": torch.zeros(1, 1), "spread": torch.ones(1, 1)}
    )
    data = model.read(pd.DataFrame({"date": pd.date_range("2017-01-01", periods=3), "riders": [4800, 4900, 7500]}))
    rows = np.arange(2)
    predictions = model.predict_samples(data, rows)
    assert predictions.predicted.ravel().tolist() == [5300, 5400]
    assert model.target.score(data.targets[rows], predictions, data.get_context(rows))["mae"] == (400 + 2100) / 2


def test_ten_thousand_rows_in_tens_are_a_thousand_updates(train):
    random = np.random.default_rng(0)
    for name, rows in (("t.csv", 10_000), ("test.csv", 20)):
        pd.DataFrame(random.normal(size=(rows, 2)), columns=["x", "y"]).to_csv(name, index=False)
    files = ["data=table", "data.path=t.csv", "data.test_path=test.csv", "data.target=y", "baselines=false"]
    run = train(
        *files, "model=linear", "members=1", "evaluation.validation=0", "data.batch_size=10", "trainer.max_epochs=1"
    )
    assert run.metrics["updates"] == 1000


def test_an_epoch_visits_each_row_once_and_the_next_in_another_order():
    order = BatchSampler([np.arange(103), np.arange(200, 303)], 10, seeds=[1, 2])
    first = torch.cat(list(order), dim=1)
    order.set_epoch(1)
    assert first[0].sort().values.tolist() == list(range(103))
    assert first[1].sort().values.tolist() == list(range(200, 303))
    assert max(batch.shape[1] for batch in order) == 10
    assert not torch.equal(first, torch.cat(list(order), dim=1))


def test_sigmoid_network_is_its_formula():
    network, x = MLP(3, 1, width=5, depth=1, activation="sigmoid"), torch.randn(4, 3)
    (w, b1), (c, b) = network.body[0].parameters(), network.head.parameters()
    torch.testing.assert_close(network(x), b + (1 / (1 + torch.exp(-(b1 + x @ w.T)))) @ c.T)


def test_schedule_rises_then_falls_to_zero():
    optimizer = torch.optim.SGD([{"params": [torch.zeros(1)]}, {"params": [torch.zeros(1)], "first_update": 2}])
    factors = list(map(schedules.cosine(optimizer, total_steps=100, warmup=0.1).lr_lambdas[0], range(101)))
    assert factors[0] == pytest.approx(0.1) and factors[9] == 1 and factors[55] == pytest.approx(0.5)
    assert factors[100] == pytest.approx(0)
    assert list(map(schedules.constant(optimizer).lr_lambdas[1], range(4))) == [0, 0, 1, 1]


def test_contrastive_loss_equals_a_direct_computation():
    first, second = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(0))
    views = [view / view.norm() for view in (*first, *second)]
    losses = []
    for i, view in enumerate(views):
        others = sum(torch.exp(view @ other / 0.3) for j, other in enumerate(views) if j != i)
        losses.append(-torch.log(torch.exp(view @ views[(i + 5) % 10] / 0.3) / others))
    torch.testing.assert_close(compute_contrastive_loss(first, second, 0.3), torch.stack(losses).mean())


def test_muon_keeps_the_singular_vectors_and_evens_out_the_values():
    left, _, right = torch.linalg.svd(
        torch.randn(3, 9, 5, generator=torch.Generator().manual_seed(0)), full_matrices=False
    )
    inner = left.mT @ orthogonalize(left * torch.tensor([10.0, 5, 2, 1, 0.5]) @ right) @ right.mT
    values = inner.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(inner, torch.diag_embed(values), atol=1e-4, rtol=0)
    assert values.min() > 0.47 and values.max() < 1.53


def test_muon_goes_on_from_its_saved_state_and_leaves_the_rest_to_adamw():
    gradients = torch.randn(4, 2, 3, 5, generator=torch.Generator().manual_seed(0))

    def descend(*, restart):
        matrix, other = (torch.nn.Parameter(torch.ones(3, 5)) for _ in range(2))
        optimizer = Muon([matrix, other], matrices=[matrix], lr=0.1, fused=True)
        for matrix.grad, other.grad in gradients:
            optimizer.step()
            if restart:
                state, optimizer = optimizer.state_dict(), Muon([matrix, other], matrices=[matrix], fused=True)
                optimizer.load_state_dict(state)
        return matrix, other

    torch.testing.assert_close(descend(restart=True), descend(restart=False), atol=0, rtol=0)
    plain = torch.nn.Parameter(torch.ones(3, 5))
    adamw = torch.optim.AdamW([plain], lr=0.1)
    for plain.grad in gradients[:, 1]:
        adamw.step()
    torch.testing.assert_close(descend(restart=False)[1], plain)


def test_the_embedding_is_linear_between_quantiles_and_flat_outside():
    embedding = PiecewiseLinearEmbedding(1, 1, 1, bins=4)
    embedding.adapt(torch.arange(101.0)[:, None])
    knots, x = [0, 25, 50, 75, 100], np.linspace(-20, 120, 57)
    at_knots, everywhere = (embedding(torch.tensor(each).float()[:, None])[:, 1].detach() for each in (knots, x))
    np.testing.assert_allclose(everywhere, np.interp(x, knots, at_knots), atol=1e-6)
    assert len(at_knots.unique()) == 5


def test_a_large_layer_as_a_convolution_gives_the_outputs_and_gradients_of_a_matrix_product(monkeypatch):
    monkeypatch.setattr("kindling.training.linear_kernels.HAS_SLOW_PRODUCT", True)
    monkeypatch.setattr("kindling.training.linear_kernels.MIN_WORK", 1)
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(5, 3), torch.randn(7, 5, requires_grad=True)
    with use_convolution_kernels(work=1), torch.profiler.profile() as profile:
        ours = layer(x)
    assert "aten::conv2d" in {event.name for event in profile.events()}
    expected = x @ layer.weight.T + layer.bias
    torch.testing.assert_close(ours, expected)
    gradients = [torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]) for y in (ours, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "options",
    [
        ["muon=true"],
        ["model.bins=null", "patience=2", "+trainer.gradient_clip_val=0.5"],
        ["trace=false"],
    ],
)
def test_a_stacked_member_equals_the_same_network_trained_alone(train, options):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(150, 3)), columns=list("abc")).assign(
        shop=random.choice(list("pqrs"), 150)
    )
    frame.assign(y=frame["a"] * frame["b"] + random.normal(size=150)).to_csv("t.csv", index=False)
    table = ["data=table", "data.path=t.csv", "data.target=y", "data.one_hot=3", "baselines=false"]
    small = [*table, "members=3", "model.width=16", "data.batch_size=32", "trainer.max_epochs=12", *options]
    together, alone = train(*small), train(*small, "side_by_side=false")
    torch.testing.assert_close(together.weights, alone.weights, atol=2e-3, rtol=0)
    assert together.weights[0]["scaler.embeddings.0.weight"].any()


@pytest.mark.slow
def test_the_best_epoch_is_the_one_that_is_kept(train):
    run = train(
        "data=credit", "members=1", "label_smoothing=0", "patience=null", "trainer.max_epochs=25", "baselines=false"
    )
    (fitted,) = (each["fitted"] for each in torch.load(run.folder / "last.ckpt", weights_only=True)["finished"])
    losses = [loss for _, loss in fitted["curves"]["validation/loss"]]
    assert fitted["best_epochs"] == [np.argmin(losses)] and min(losses) < losses[-1]


@pytest.mark.slow
def test_the_seed_decides_the_weights_and_not_the_split(train):
    options = ["data=credit", "members=2", "model.width=16", "baselines=false"]
    first, again, other = train(*options), train(*options), train(*options, "seed=1")
    assert have_same_weights(first.weights, again.weights) and not have_same_weights(first.weights, other.weights)
    assert first.predictions["row"].equals(other.predictions["row"])


def test_outputs_stay_in_fp32_under_bf16():
    with torch.autocast("cpu", torch.bfloat16):
        outputs = MLP(4, 1)(torch.randn(64, 4))
    assert outputs.dtype == torch.float32 and not torch.equal(outputs, outputs.bfloat16().float())
