"""Checks that stay useful as you edit the network, the loss and the step."""

import pytest
import torch
from lightning import Callback

import kindling
from my_project.data.spirals import Spirals

SHORT_RUN = ["data=spirals", "data.sample_count=500", "baselines=false"]


class Interrupt(Callback):
    """Raises in the second epoch, while `is_enabled`."""

    is_enabled = False

    def on_train_epoch_start(self, trainer, module):
        if self.is_enabled and trainer.current_epoch == 1:
            raise InterruptedError


def test_the_network_overfits_one_batch(tmp_path):
    result = kindling.train(*SHORT_RUN, "debug=overfit", f"run_dir={tmp_path}")
    losses = [loss for _, loss in result.fits[0].curves["train/loss"]]
    assert losses[-1] < losses[0] / 10


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    options = [*SHORT_RUN, "trainer.max_epochs=3", f"+callbacks.interrupt._target_={__name__}.Interrupt"]
    expected = kindling.train(*options, f"run_dir={tmp_path / 'complete'}")
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Interrupt, "is_enabled", True)
        kindling.train(*options, f"run_dir={tmp_path / 'interrupted'}")
    resumed = kindling.train(f"resume={tmp_path / 'interrupted'}")
    torch.testing.assert_close(resumed.model.members[0].state_dict(), expected.model.members[0].state_dict())


def test_a_saved_model_predicts_new_samples(tmp_path):
    kindling.train(*SHORT_RUN, "updates=500", f"run_dir={tmp_path}")
    dataset = Spirals(sample_count=200, noise=0.1, seed=1)
    predictions = kindling.load(tmp_path).predict(dataset)
    expected = [dataset.classes[label] for label in dataset.labels]
    assert (predictions["predicted"] == expected).mean() > 0.9
