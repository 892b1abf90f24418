"""A Dataset of Hugging Face-style dicts, with a bare Hugging Face model."""

import importlib

import pandas as pd
import pytest
import torch
import transformers

pytestmark = pytest.mark.usefixtures("no_report")

ARGUMENTS = ["model=hugging_face", "data=indexed", "data._target_=tuned.Tokens"]
SIZES = {"vocab_size": 20, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_model(model_type):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, pad_token_id=19, **SIZES)
    transformers.AutoModel.from_config(config).save_pretrained("tiny")


@pytest.mark.parametrize(("model_type", "transfer"), [("distilbert", "auto"), ("gpt2", "lora")])
def test_padded_batches_predict_as_the_library_does_on_single_texts(train, command, project, model_type, transfer):
    save_model(model_type)
    run = train(project, *ARGUMENTS, f"transfer={transfer}", "optimizer.lr=0.02", "updates=60")
    assert run.metrics["test"]["accuracy"] > 0.8 and run.config["transfer"] != "scratch"
    command("predict", f"checkpoint={run.checkpoint}", "trust=[transformers,tuned]", "output=predicted.csv")

    model = transformers.AutoModelForSequenceClassification.from_pretrained("tiny", num_labels=3)
    model.load_state_dict({key[8:]: value for key, value in run.weights[0].items() if key.startswith("network.")})
    with torch.no_grad():
        logits = [model(torch.tensor([item["input_ids"]])).logits for item in importlib.import_module("tuned").Tokens()]
    predicted = pd.read_csv("predicted.csv")[["p_0", "p_1", "p_2"]].to_numpy()
    assert predicted == pytest.approx(torch.cat(logits).softmax(dim=1).numpy(), abs=1e-4)


def test_labels_that_do_not_suit_the_model_are_refused(refusal, project):
    save_model("distilbert")
    assert "num_labels=3" in refusal("train", project, *ARGUMENTS, "model.num_labels=2")
    assert "one per token" in refusal("train", project, *ARGUMENTS, "+data.labels=tokens")
