"""Lightning's learning-rate finder on the built-in tasks."""

import re

import pytest

from tests.support.runs import have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

RUN = ["data=credit", "members=2", "model.width=16", "baselines=false", "muon=false"]


def read_suggestion(run):
    return float(re.search(r"finder suggests (\S+)\. ", run.printed)[1])


def test_the_run_trains_as_if_the_suggested_rate_had_been_given(train):
    run = train(*RUN, "callbacks=lr_finder")
    assert 1e-4 < read_suggestion(run) == run.config["optimizer"]["lr"] < 1
    assert have_same_weights(run.weights, train(*RUN, f"optimizer.lr={read_suggestion(run)}").weights)


def test_without_update_attr_the_rate_is_only_printed(train):
    run = train(
        *RUN, "optimizer.lr=0.00123", "callbacks=[lr_finder,lr_monitor]", "callbacks.lr_finder.update_attr=false"
    )
    assert read_suggestion(run) != run.config["optimizer"]["lr"] == 0.00123
    assert list(run.config["callbacks"]) == ["lr_monitor"]
