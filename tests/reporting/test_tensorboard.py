"""What TensorBoard finds in the event files."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from tensorboard import context
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from kindling.networks.mlp import MLP
from tests.support.runs import ROOT, read_events

SMALL = ("members=1", "model.width=16")


def read_hparams_tab(logdir):
    """The settings and metrics of each line, from TensorBoard's own backend."""
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(logdir)).Reload()
    provider = data_provider.MultiplexerDataProvider(runs, str(logdir))
    backend = backend_context.Context(base_plugin.TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(allowed_statuses=api_pb2.Status.values(), slice_size=100)
    lines = list_session_groups.Handler(context.RequestContext(), backend, "", request).run().session_groups
    return {
        line.name: (
            {key: getattr(value, value.WhichOneof("kind")) for key, value in line.hparams.items()},
            {metric.name.tag: metric.value for metric in line.metric_values if not metric.name.group},
        )
        for line in lines
    }


def test_a_run_logs_its_scores_figures_and_graph_and_a_resumed_one_keeps_them(train, command):
    run = train(*SMALL)
    command("train", f"resume={run.folder}")
    events = read_events(run.folder)
    assert events.Scalars("test/mae")[-1].value == pytest.approx(run.metrics["test"]["mae"])
    assert events.Scalars("versus/last_value/mae")[-1].value == pytest.approx(
        run.metrics["baselines"]["last_value"]["mae"]
    )
    names = {"The next day", "Check on the past: 1 day ahead", "Predicted against actual", "Residuals"}
    assert set(events.Tags()["images"]) == {f"visuals/{name}" for name in names}
    image = events.Images("visuals/The next day")[-1]
    assert image.width < 2 * image.height  # A wider one is illegible on TensorBoard's card.
    assert Image.open(io.BytesIO(image.encoded_image_string)).size == (image.width, image.height)
    assert any("Linear[head]" in node.name for node in events.Graph().node)


def test_runs_are_named_after_their_model_and_share_an_axis_in_the_datas_units(command, tmp_path):
    x = np.linspace(0, 1, 500)
    y = 5000 + 100 * np.resize([1, -1], 500)  # No model can be off by much less than 100.
    pd.DataFrame({"x": x, "z": x**2, "y": y}).to_csv("flat.csv", index=False)
    data = "data=table", "data.path=flat.csv", "data.target=y", "data.problem=regression", "baselines=false"
    command("train", "model=linear", "optimizer.lr=0.001", "updates=20", *data)
    command("train", "loss=mae", "updates=2", *data)
    linear, relu = sorted((tmp_path / "logs").iterdir())
    assert linear.name.startswith("linear_lr-0.001_updates-20_flat_") and relu.name.startswith("relu_mae_")
    for directory in (linear, relu):
        assert read_events(directory).Scalars("validation/mae")[-1].value == pytest.approx(100, rel=0.2)


@pytest.mark.slow
def test_each_tag_that_two_runs_share_ranks_them_as_their_scores_do(train, no_pictures):
    options = "members=1", "refit=false", "baselines=false", "updates=600", "callbacks=[checkpoint]"
    runs = [train(*options, *choice.split()) for choice in ("model=relu", "model=linear", "model=linear loss=mse")]
    assert all(any(run.folder.glob("checkpoints/*.ckpt")) for run in runs)  # That callback monitors validation/loss.
    events = [read_events(run.folder) for run in runs]
    relu, *linear = [{tag: each.Scalars(tag)[-1].value for tag in each.Tags()["scalars"]} for each in events]
    for other in linear:
        assert relu["test/mae"] < 0.8 * other["test/mae"]
        shared_tags = (relu.keys() & other.keys()) - {"train/learning_rate", "train/updates_per_second"}
        assert "validation/mae" in shared_tags
        assert [tag for tag in shared_tags if (relu[tag] < other[tag]) == tag.endswith("/r2")] == []
    loss_tags = [tag for scalars in (relu, *linear) for tag in scalars if "loss" in tag]
    assert len(set(loss_tags)) == len(loss_tags) == 6


def test_classifiers_share_the_training_loss_only_if_they_smooth_labels_alike(train, no_pictures):
    options = "data=credit", "members=1", "baselines=false", "updates=5"
    runs = [train(*options, f"label_smoothing={smoothing}") for smoothing in (0, 0.1, 0.2)]
    tag_sets = [{tag for tag in read_events(run.folder).Tags()["scalars"] if "loss" in tag} for run in runs]
    training_tags = [tag for tags in tag_sets for tag in tags if tag.startswith("train")]
    assert training_tags[0] == "train/loss" and len(set(training_tags)) == 3
    assert all("validation/loss" in tags for tags in tag_sets)


@pytest.mark.slow
def test_the_hparams_tab_has_real_values_for_runs_of_mixed_kinds(train, tmp_path):
    series = train(*SMALL, "evaluation=kfold", "evaluation.folds=2", "baselines=false")
    search = train("data=credit", "members=1", "trials=1", "baselines=false", name="tune")
    tab = read_hparams_tab(tmp_path)

    settings, scores = tab.pop(series.folder.name)
    assert (settings["Model"], settings["model.width"], settings["data.lags"]) == ("relu", 16, 56)
    assert scores["test/mae"] == pytest.approx(series.metrics["test"]["mae"])
    assert scores["validation/mae"] > 0 and "test/accuracy" not in scores and "hp_metric" not in scores
    # Only the first five settings are on the screen when the tab opens.
    assert sorted(settings)[:4] == ["Data", "Model", "Overrides", "Score: test/mae"] and "data" not in settings
    assert settings["Score: test/mae"] == pytest.approx(series.metrics["test"]["mae"])
    assert settings["Overrides"] == "members=1 width=16 evaluation=kfold folds=2 updates=30"

    settings, scores = tab.pop(search.folder.name)
    assert settings["data.path"] == "credit_data.csv" and "auto" not in settings.values()
    assert scores["test/accuracy"] == pytest.approx(search.metrics["test"]["accuracy"])

    ((settings, scores),) = tab.values()  # the trial
    assert settings["optimizer.lr"] > 0 and scores["validation/accuracy"] > 0.5 and scores["validation/loss"] > 0
    assert settings["Score: validation/accuracy"] == pytest.approx(scores["validation/accuracy"])
    assert not any(tag.startswith("test/") for tag in scores)


def test_the_projector_pairs_each_thumbnail_with_its_class(train, tmp_path):
    random = np.random.default_rng(0)
    for channel, name in enumerate(["红", "green"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(25):
            pixels = random.integers(0, 50, (16, 16, 3), dtype=np.uint8)
            pixels[..., channel] += 200
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{number}.png")
    run = train("data=images", "data.path=photos", "model=convnet", "updates=4")

    labels = pd.read_csv(run.folder / "projector" / "labels.tsv", sep="\t")["class"]
    assert len(labels) == len(np.loadtxt(run.folder / "projector" / "features.tsv")) == len(run.predictions)
    sprite, grid_size = Image.open(run.folder / "projector" / "thumbnails.png"), int(np.ceil(len(labels) ** 0.5))
    colors = np.array(sprite.resize((grid_size, grid_size), Image.Resampling.BOX)).reshape(-1, 3).argmax(axis=1)
    assert list(colors[: len(labels)] == 0) == list(labels == "红")
    assert "visuals/Augmented views" in read_events(run.folder).Tags()["images"]


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("kindling.reporting.outputs.draw_figures", lambda *_: {})
    monkeypatch.setattr(
        "kindling.reporting.outputs.write_report", lambda result, _: (result.folder / "report.html").touch()
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "data=line model=linear",
        "data=curve model=sigmoid",
        "data=credit model=relu",
        "data=images data.path=images model=convnet model.width=2",
        "data=images data.path=images model=convnet model.width=2 task=self_supervised",
        "data=images data.path=images model=timm model.name=test_resnet model.pretrained=false model.size=32",
        "data=images data.path=images init_from=images-finished transfer=frozen",
    ],
)
def test_each_built_in_network_has_a_graph(train, no_pictures, tmp_path, arguments):
    for name in ("images", "images-finished"):
        shutil.copytree(ROOT / "tests" / "stored" / "format-2" / name, tmp_path / name)
    run = train(*arguments.split(), "members=1", "baselines=false", "updates=1")
    assert "no graph" not in run.printed
    assert any("Linear" in node.name for node in read_events(run.folder).Graph().node)


def test_a_tracing_failure_is_reported_and_the_run_finishes(train, no_pictures, monkeypatch):
    def forward(self, x, original=MLP.forward):
        if torch.jit.is_tracing():
            raise RuntimeError("not for tracing")
        return original(self, x)

    monkeypatch.setattr(MLP, "forward", forward)
    run = train(*SMALL, "baselines=false")
    assert not read_events(run.folder).Tags()["graph"] and run.checkpoint.exists()
    assert "no graph, as torch.jit.trace raised RuntimeError: not for tracing" in run.printed
