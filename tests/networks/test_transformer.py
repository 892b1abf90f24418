"""model=transformer, on tiny random encoders. transformers itself gives the expected predictions."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special

import kindling
from kindling.core.sampling import BatchSampler
from tests.support.runs import get_forking_python

pytestmark = pytest.mark.usefixtures("no_report")

WORDS = ["good", "bad", "late", "a", "b", "c"]
OPTIONS = ["data=table", "data.path=reviews.csv", "data.features=[text]", "data.text=[text]", "model=transformer"]
# It runs in a process that cannot import Kindling.
LOADING_SCRIPT = """
import json, sys
sys.modules["kindling"] = None
import transformers

texts, results = json.loads(sys.argv[1]), []
for directory in sys.argv[2:]:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    logits = model(**tokenizer(texts, padding=True, truncation=True, return_tensors="pt")).logits
    results.append([model.config.problem_type, list(model.config.id2label.values()), logits.tolist()])
print(json.dumps(results))
"""


def save_encoder(directory, model_type, **sizes):
    import transformers

    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    sizes |= {"vocab_size": len(vocabulary), "pad_token_id": 0, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(model_type, num_hidden_layers=1, num_attention_heads=2, **sizes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    return f"model.name={directory}"


@pytest.fixture
def bert():
    return save_encoder("bert", "bert", hidden_size=16, intermediate_size=16)


@pytest.fixture
def reviews(random):
    moods, is_late = random.choice(["good", "bad"], 200), random.random(200) < 0.4
    tags = [f"{mood} late" if late else mood for mood, late in zip(moods, is_late, strict=True)]
    texts = [" ".join([tag, *random.choice(WORDS[3:], random.integers(4, 14))]) for tag in tags]
    frame = pd.DataFrame({"text": texts, "mood": moods, "tags": tags, "price": 500 + 90 * is_late + random.random(200)})
    frame.assign(days=random.normal(size=200)).to_csv("reviews.csv", index=False)
    return frame


def test_transformers_loads_an_export_and_predicts_the_same(train, command, bert, reviews):
    distilbert = save_encoder("distilbert", "distilbert", dim=16, hidden_dim=16)
    roberta = save_encoder("roberta", "roberta", hidden_size=16, intermediate_size=16)
    runs = [
        train(*OPTIONS, bert, "data.target=mood", "data.max_tokens=12", "updates=60"),
        train(*OPTIONS, distilbert, "data.target=[price,days]", "data.coverage=0.8", "transfer=lora", "updates=10"),
        train(*OPTIONS, roberta, "data.target=tags", "data.label_separator= ", "transfer=frozen", "updates=10"),
    ]
    assert runs[0].metrics["test"]["accuracy"] > 0.9 and "cut to their first 12 tokens" in runs[0].printed
    assert runs[0].metrics["baselines"]["linear"]["accuracy"] > 0.9
    for directory in ("bert", "distilbert", "roberta"):  # A checkpoint needs none of the library's files.
        shutil.rmtree(directory)

    texts = [*reviews.text[:5], "GOOD, unknown words"]
    for index, run in enumerate(runs):
        command("export", f"checkpoint={run.checkpoint}", "format=safetensors", f"output=export{index}")
    Path("load.py").write_text(LOADING_SCRIPT)
    arguments = [get_forking_python(), "load.py", json.dumps(texts), "export0", "export1", "export2"]
    process = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    classes, numbers, labels = json.loads(process.stdout)
    predicted = [kindling.load(run.checkpoint).predict(pd.DataFrame({"text": texts})) for run in runs]

    assert classes[:2] == ["single_label_classification", ["bad", "good"]]
    np.testing.assert_allclose(special.softmax(classes[2], axis=1), predicted[0][["p_bad", "p_good"]], atol=1e-5)
    assert numbers[0] == "regression" and numbers[1][:3] == ["price", "days", "lower_price"]
    np.testing.assert_allclose(np.array(numbers[2])[:, :2], predicted[1].filter(like="predicted_"), atol=1e-3)
    assert labels[:2] == ["multi_label_classification", ["bad", "good", "late"]]
    np.testing.assert_allclose(special.expit(labels[2]), predicted[2].filter(like="p_"), atol=1e-5)


def test_init_from_keeps_the_weights_and_the_tokenizer(train, bert, reviews):
    first = train(*OPTIONS, bert, "data.target=price", "updates=10", "baselines=false")
    shutil.rmtree("bert")
    options = "data.target=price", f"init_from={first.checkpoint}", "optimizer.lr=1e-9", "updates=1", "baselines=false"
    second = train(*OPTIONS[:2], *options)
    np.testing.assert_allclose(second.predictions.predicted, first.predictions.predicted, rtol=1e-5)


def test_data_without_text_is_refused(refusal, bert):
    assert "data.text=" in refusal("train", "data=credit", "model=transformer", bert)
    assert "text column of a table" in refusal("train", "data=ridership", "model=transformer", bert)


def test_batches_of_similar_length_cover_each_sample_once(random):
    sampler = BatchSampler([np.arange(3000)], 32, seeds=[0])
    sampler.sample_lengths = lengths = random.geometric(0.1, 3000)
    batches = list(sampler)
    assert sorted(torch.cat(batches).tolist()) == list(range(3000))
    widths = [lengths[batch].max() for batch in batches]
    assert sum(width * len(batch) for width, batch in zip(widths, batches, strict=True)) < 1.2 * lengths.sum()
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.3
