"""What a table's model stores: no private text, and the pooling of its text model."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import kindling
from kindling.data.table import sentences
from kindling.data.table.levels import hash_level
from kindling.runs.export import describe_model

pytestmark = pytest.mark.usefixtures("no_report")

OPTIONS = ["data=table", "data.path=t.csv", "data.target=y", "members=1", "baselines=false"]


def make_records():
    random = np.random.default_rng(0)
    people = random.integers(60, size=400)
    return pd.DataFrame(
        {
            "contact": [f"person{person}@example.org" for person in people],
            "carer": [f"Okafor{person} Lindqvist" for person in people],
            "mobile": 447700900000 + people,
            "ward": random.choice(["North", "South"], 400),
            "note": [f"tanaka {row} reports fever, call 0770090{person:04}" for row, person in enumerate(people)],
            "y": people + random.normal(size=400),
        }
    )


def test_no_word_or_identifier_can_be_read_from_a_checkpoint_that_still_knows_them(train):
    frame = make_records()
    frame.to_csv("t.csv", index=False)
    run = train(*OPTIONS)
    stored = run.checkpoint.read_bytes().lower()
    for secret in (b"example.org", b"okafor", b"lindqvist", b"7700900", b"tanaka", b"fever"):
        assert secret not in stored
    assert b"north" in stored
    predicted = kindling.load(run.checkpoint).predict(frame)["predicted"]
    assert predicted.corr(frame["y"]) > 0.9


def test_a_description_has_the_hashes_of_private_levels_and_the_common_levels(train):
    frame = make_records().drop(columns="note")
    frame.to_csv("t.csv", index=False)
    model = kindling.load(train(*OPTIONS, "updates=2").checkpoint)
    description = describe_model(model)
    assert "example.org" not in json.dumps(description)
    levels = {slot["column"]: slot["levels"] for slot in description["input"]["slots"]}
    assert levels["ward"] == ["north", "south"]
    code = model.read(frame).inputs[0, list(levels).index("contact")]
    assert levels["contact"][int(code)] == hash_level(frame["contact"][0])


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        (None, lambda hidden: hidden.mean(dim=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda hidden: hidden[0]),
        ({"pooling_mode": "lasttoken"}, lambda hidden: hidden[-1]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda hidden: torch.cat([hidden.amax(dim=0), hidden.mean(dim=0)]),
        ),
    ],
)
def test_a_text_model_pools_as_its_config_says(tmp_path, config, pool):
    transformers = pytest.importorskip("transformers")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "green", "blue"]
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    torch.manual_seed(0)
    network = transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes)).eval()
    network.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    if config:
        modules = [{"path": "pool", "type": "sentence_transformers.models.Pooling"}]
        (tmp_path / "modules.json").write_text(json.dumps(modules))
        (tmp_path / "pool").mkdir()
        (tmp_path / "pool" / "config.json").write_text(json.dumps(config))

    texts = ["red", "green blue red blue"]
    with torch.no_grad():
        pooled = [pool(network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]) for text in texts]
    expected = torch.nn.functional.normalize(torch.stack(pooled))
    np.testing.assert_allclose(
        sentences.embed_texts(texts, sentences.download_backbone(str(tmp_path))), expected, atol=2e-3
    )
