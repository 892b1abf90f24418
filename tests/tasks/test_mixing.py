"""Mixup and CutMix."""

import pytest
import torch

from kindling.core.batch import Batch
from kindling.tasks.mixing import BatchMixer
from tests.support.runs import have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize(("mixup", "cutmix"), [(0.4, 0), (0, 1), (0.4, 1)])
def test_the_targets_are_mixed_as_the_pixels_are(mixup, cutmix):
    """Each image is filled with its target."""
    targets = torch.arange(50.0)
    images = targets.view(-1, 1, 1, 1).expand(-1, 3, 8, 12)
    mixed, partners, shares = BatchMixer(mixup=mixup, cutmix=cutmix)(images, Batch(images, targets))
    torch.testing.assert_close(mixed.mean(dim=(1, 2, 3)), shares * targets + (1 - shares) * partners.targets)
    assert torch.equal(mixed, mixed.round()) == (mixup == 0) and shares.min() < 0.7


def test_mixup_draws_from_the_beta_distribution():
    torch.manual_seed(0)
    batch = Batch(torch.zeros(20_000, 1), torch.zeros(20_000))
    *_, shares = BatchMixer(mixup=0.4, cutmix=0)(batch.inputs, batch)
    assert shares.var().item() == pytest.approx(torch.distributions.Beta(0.4, 0.4).variance.item(), rel=0.03)


def test_mixing_changes_the_weights_of_vectorized_members(train):
    arguments = ["data=fashion", "data.labels=40", "evaluation.test=0.01", "baselines=false", "updates=4"]
    arguments += ["model=relu", "model.width=8", "members=2"]
    mixed = train(*arguments, "task.mixup=0.4", "task.cutmix=1")
    assert "one at a time" not in mixed.printed and "plain loop" not in mixed.printed
    assert not have_same_weights(mixed.weights, train(*arguments).weights)


def test_category_codes_are_not_mixed(refusal):
    assert "task.mixup needs images" in refusal("train", "data=credit", "task.mixup=0.2")
