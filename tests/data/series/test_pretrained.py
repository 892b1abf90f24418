"""Chronos alone and in a blend. A tiny one with random weights stands in for the published model."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import kindling
from kindling.data.series.networks.chronos import Chronos

chronos = pytest.importorskip("chronos")
transformers = pytest.importorskip("transformers")

FILE = ["data=series", "data.path=s.csv", "data.time=t", "data.target=y", "data.horizon=3", "baselines=false"]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]


@pytest.fixture
def frame(tmp_path):
    random = np.random.default_rng(0)
    offer = random.integers(2, size=203)
    values = np.r_[random.normal(100 + 30 * offer + 20 * (np.arange(203) % 7 == 0))[:200], [np.nan] * 3]
    frame = pd.DataFrame({"t": pd.date_range("2023", periods=203), "y": values, "offer": offer})
    frame.to_csv(tmp_path / "s.csv", index=False)
    return frame


@pytest.fixture
def tiny(tmp_path):
    patches = dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 16)
    settings = {
        "context_length": 2048,
        "quantiles": [0.05, *(np.arange(1, 10) / 10).tolist(), 0.95],
        "use_reg_token": True,
        "max_output_patches": 4,
    }
    torch.manual_seed(0)
    config = chronos.chronos2.Chronos2CoreConfig(
        d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, chronos_config=settings | patches
    )
    config.chronos_pipeline_class = "Chronos2Pipeline"
    chronos.Chronos2Model(config).save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def read_forecast(run):
    return pd.read_csv(run.folder / "forecast.csv")["predicted"].to_numpy()


def predict_with_library(name, frame):
    offer = frame["offer"].to_numpy()
    task = {
        "target": frame["y"][:200].to_numpy(),
        "past_covariates": {"offer": offer[:200]},
        "future_covariates": {"offer": offer[200:]},
    }
    return chronos.BaseChronosPipeline.from_pretrained(name).predict_quantiles([task], 3)[1][0][0].numpy()


def test_frozen_it_forecasts_as_its_library_does_and_its_checkpoint_needs_no_download(train, frame, tiny):
    run = train(*FILE, "data.known=[offer]", "model=chronos", f"model.name={tiny}")
    assert read_forecast(run) == pytest.approx(predict_with_library(tiny, frame), rel=1e-4)
    shutil.rmtree(tiny)
    assert kindling.load(run.folder).predict(frame)["predicted"].to_numpy() == pytest.approx(read_forecast(run))


def test_fine_tuning_lowers_its_error(train, frame, tiny):
    options = [*FILE, "model=chronos", f"model.name={tiny}", "refit=false"]
    tuned = train(*options, "transfer=finetune", "optimizer.lr=0.03", "updates=100", "evaluation.validation=0")
    assert tuned.metrics["train"]["mae"] < train(*options).metrics["train"]["mae"]


def test_a_blend_is_the_weighted_mean_and_favours_the_better_part(train, frame, tiny):
    options = [*FILE, "data.known=[offer]"]
    blend = train(*options, "model=blend", f"model.partner.name={tiny}")
    share = kindling.load(blend.folder).target.partner_share
    assert share < 0.4 and f"{share:.0%} of the blend" in blend.printed
    assert read_forecast(blend) == pytest.approx(
        (1 - share) * read_forecast(train(*options)) + share * predict_with_library(tiny, frame), rel=1e-3
    )
    shutil.rmtree(tiny)
    assert kindling.load(blend.folder).predict(frame)["predicted"].to_numpy() == pytest.approx(read_forecast(blend))


def save_other_family(family, directory):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    options = {"context_length": 2048, "input_patch_size": 16, "input_patch_stride": 16}
    options["quantiles"] = [level / 10 for level in range(1, 10)]
    if family == "3":
        options |= {"output_patch_size": 16, "max_output_patches": 4}
        model = chronos.Chronos3Model(chronos.Chronos3Config(**sizes, chronos_config=options))
    elif family == "bolt":
        config = transformers.T5Config(**sizes, decoder_start_token_id=0, chronos_pipeline_class="ChronosBoltPipeline")
        config.chronos_config = options | {"prediction_length": 8}
        model = chronos.chronos_bolt.ChronosBoltModelForForecasting(config)
    else:
        config = transformers.T5Config(**sizes, vocab_size=32, decoder_start_token_id=0)
        config.chronos_config = {
            "tokenizer_class": "MeanScaleUniformBins",
            "tokenizer_kwargs": {"low_limit": -3, "high_limit": 3},
            **{"context_length": 64, "prediction_length": 8, "n_tokens": 32, "n_special_tokens": 2},
            **{"pad_token_id": 0, "eos_token_id": 1, "use_eos_token": True, "model_type": "seq2seq"},
            **{"num_samples": 8, "temperature": 1.0, "top_k": 50, "top_p": 1.0},
        }
        model = transformers.T5ForConditionalGeneration(config)
    model.save_pretrained(directory)


def test_chronos_3_forecasts_as_its_library_does_and_no_window_sees_another(train, frame):
    save_other_family("3", "tiny3")
    run = train(*FILE, "data.known=[offer]", "model=chronos", "model.name=tiny3")
    assert read_forecast(run) == pytest.approx(predict_with_library("tiny3", frame), rel=1e-4)
    shutil.rmtree("tiny3")
    network, windows = kindling.load(run.folder).members[0].network, torch.randn(4, 1, 40)
    torch.testing.assert_close(network(windows)[:1], network(windows[:1]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bolt", "1"])
def test_earlier_families_forecast_as_their_library_does_and_rebuild_offline(tmp_path, family):
    save_other_family(family, tmp_path)
    network, windows = Chronos(1, 9, name=str(tmp_path)).eval(), 5 + torch.randn(2, 1, 43)
    rebuilt = Chronos(1, 9, name="absent", pretrained=False, **network.stored).eval()
    rebuilt.load_state_dict(network.state_dict())
    pipeline = chronos.BaseChronosPipeline.from_pretrained(tmp_path)
    torch.manual_seed(0)
    expected = pipeline.predict_quantiles(windows[:, 0, :40], 3, [0.5])[0][..., 0]
    torch.testing.assert_close(rebuilt(windows)[:, :3], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["3", "bolt"])
def test_a_gradient_step_lowers_the_error_of_other_families(tmp_path, family):
    save_other_family(family, tmp_path)
    network, windows = Chronos(1, 9, name=str(tmp_path)), 5 + torch.randn(4, 1, 43)
    windows[..., 40:] = torch.nan
    optimizer, losses = torch.optim.Adam(network.parameters(), lr=0.01), []
    for _ in range(10):
        optimizer.zero_grad()
        losses.append((network(windows)[:, :3] - 8).abs().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.hub
def test_the_published_model_uses_a_known_column(train, frame):
    run = train(*FILE, "data.known=[offer]", "model=chronos", "evaluation.test=0.03", "evaluation.validation=0.03")
    assert read_forecast(run) == pytest.approx(100 + 30 * frame["offer"][200:].to_numpy(), abs=5)
