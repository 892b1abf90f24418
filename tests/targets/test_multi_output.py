"""Several numbers or several labels per sample. scikit-learn and torch give the expected values."""

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn

from kindling.core.batch import Batch
from kindling.core.member import Member
from kindling.core.target import Predictions
from kindling.targets.decisions import fit_thresholds
from kindling.targets.multi_label import MultiLabelTarget
from kindling.targets.multi_regression import MultiRegressionTarget
from kindling.targets.regression import RegressionTarget

NUMBERS = MultiRegressionTarget.from_parts([RegressionTarget(name="a"), RegressionTarget(name="b")])


def test_each_numeric_target_is_scored_on_its_known_values(random):
    actual = random.normal(size=(50, 2)) * [1, 1000]
    predicted = actual + random.normal(size=(50, 2)) * [0.5, 100]
    actual[:20, 1] = np.nan
    scores = NUMBERS.score(actual, Predictions(predicted), {})
    r2 = [metrics.r2_score(actual[:, 0], predicted[:, 0]), metrics.r2_score(actual[20:, 1], predicted[20:, 1])]
    assert [scores["r2/a"], scores["r2/b"], scores["r2"]] == pytest.approx([*r2, np.mean(r2)])
    assert scores["mae/b"] == pytest.approx(metrics.mean_absolute_error(actual[20:, 1], predicted[20:, 1]))


@pytest.mark.parametrize("loss", [nn.MSELoss(reduction="none"), nn.L1Loss(), nn.functional.huber_loss])
def test_a_blank_target_has_no_gradient(loss):
    outputs = torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    batch = Batch(torch.empty(2, 0), torch.tensor([[0.0, torch.nan], [0.0, 0.0]]))
    NUMBERS.compute_losses(loss, outputs, batch, Member(nn.Identity(), nn.Identity(), 2)).mean().backward()
    assert outputs.grad.sign().tolist() == [[1, 0], [1, 1]]


def test_label_metrics_equal_those_of_scikit_learn(random):
    probabilities = random.random((200, 3)) ** [1, 2, 4]
    actual = (random.random((200, 3)) < probabilities).astype(float)
    target = MultiLabelTarget(name="tags", labels=["a", "b", "c"], separator="|", thresholds=[0.5, 0.4, 0.3])
    predicted = probabilities > [0.5, 0.4, 0.3]
    expected = {
        "micro_f1": metrics.f1_score(actual, predicted, average="micro"),
        "f1": metrics.f1_score(actual, predicted, average="macro"),
        "accuracy": metrics.accuracy_score(actual, predicted),
        "log_loss": metrics.log_loss(actual.ravel(), probabilities.ravel()),
        "roc_auc": metrics.roc_auc_score(actual, probabilities),
    }
    assert target.score(actual, target.decode(probabilities, {}), {}) == pytest.approx(expected)


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_thresholds_approach_the_best_f1_on_new_samples(random, average):
    probabilities = random.random((6000, 3)) ** 2 * [1, 0.3, 0.1]
    actual = random.random((6000, 3)) < probabilities
    thresholds = fit_thresholds(probabilities[:1000], actual[:1000], per_label=average == "macro")

    def compute_f1(threshold):
        return metrics.f1_score(actual[1000:], probabilities[1000:] > threshold, average=average)

    assert compute_f1(thresholds) > max(map(compute_f1, np.linspace(0.02, 0.5, 25))) - 0.01
