"""Each example does what its README shows."""

import importlib
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score, jaccard_score

import kindling
from kindling.training.callbacks import Resumable
from tests.support.runs import ROOT, FinishedRun, get_forking_python, have_same_weights

EXAMPLES = ROOT / "examples"
GATES = ["data=table", f"data.path={EXAMPLES / 'neuron/gates.csv'}", "data.features=[a,b]"]
MOONS = ["data=table", f"data.path={EXAMPLES / 'quantum/moons.csv'}", "data.target=moon"]
GAME = ["--config-dir", EXAMPLES / "reinforcement", "model=reinforce", "data=episodes"]
SHORT_GAME = [*GAME, "data.updates_per_epoch=4", "model.max_steps=100", "data.test=20"]
SPEECH = ["--config-dir", EXAMPLES / "speech", "model=whisper", "data=clips"]
TRANSLATION = ["--config-dir", EXAMPLES / "translation", "model=t5", "data=sentences"]
SEGMENTATION = ["--config-dir", EXAMPLES / "segmentation", "model=unet", "data=shapes", "loss=dice"]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.fixture
def expert(monkeypatch):
    monkeypatch.chdir(ROOT)
    return lambda *arguments: importlib.import_module("examples.expert_system.expert").main(list(arguments))


@pytest.fixture
def predict(command, tmp_path):
    def call(checkpoint, *arguments):
        command("predict", f"checkpoint={checkpoint}", "trust=examples", "output=predicted.csv", *arguments)
        return pd.read_csv(tmp_path / "predicted.csv", keep_default_na=False)

    return call


@pytest.fixture
def interrupted(command, tmp_path, monkeypatch):
    """A run that is stopped after its first epoch."""

    def call(*arguments):
        def stop(callback, trainer, module):
            if trainer.current_epoch:
                raise SystemExit(128 + signal.SIGTERM)

        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
            patch.setattr(Resumable, "on_train_epoch_start", stop)
            command("train", *arguments, "run_dir=stopped")
        assert (tmp_path / "stopped/last.ckpt").exists()
        return FinishedRun(tmp_path / "stopped", "")

    return call


@pytest.fixture
def sentences(tmp_path):
    pairs = pd.read_csv(EXAMPLES / "translation/django_en_de.csv").query("en.str.len() < 30")[::8]
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    pytest.importorskip("examples.translation.translation")
    return [*TRANSLATION, f"data.path={tmp_path / 'pairs.csv'}", "data.batch_size=4", "trainer.max_epochs=2"]


@pytest.fixture
def clips(tmp_path):
    table = pd.read_csv(EXAMPLES / "speech/clips/transcripts.csv")[::20]
    table["file_name"] = [EXAMPLES / "speech/clips" / name for name in table["file_name"]]
    table.to_csv(tmp_path / "clips.csv", index=False)
    pytest.importorskip("examples.speech.speech")
    return [*SPEECH, f"data.path={tmp_path / 'clips.csv'}", "trainer.max_epochs=2"]


@pytest.fixture
def tiny_t5(tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=259, decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path / "t5")
    transformers.ByT5Tokenizer(extra_ids=0).save_pretrained(tmp_path / "t5")
    return tmp_path / "t5"


@pytest.fixture
def tiny_whisper(tmp_path):
    """It is stored in float16, as the large ones are. It hears one second, and writes a letter per token."""
    transformers = pytest.importorskip("transformers")
    letters = [*map(chr, range(33, 127)), "Ġ"]
    names = ["endoftext", "startoftranscript", "en", "zh", "de", "translate", "transcribe", "notimestamps"]
    special = [f"<|{name}|>" for name in names]
    ids = {token: number for number, token in enumerate(letters + special)}
    end, start = ids["<|endoftext|>"], ids["<|startoftranscript|>"]
    tokens = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": start}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    lengths = {"max_source_positions": 50, "max_target_positions": 128}
    torch.manual_seed(0)
    config = transformers.WhisperConfig(vocab_size=len(ids), d_model=16, **lengths, **sizes, **tokens)
    network = transformers.WhisperForConditionalGeneration(config).half()
    network.generation_config = transformers.GenerationConfig(
        lang_to_id={"<|de|>": ids["<|de|>"]},
        task_to_id={"transcribe": ids["<|transcribe|>"]},
        no_timestamps_token_id=ids["<|notimestamps|>"],
        is_multilingual=True,
        **tokens,
    )
    network.save_pretrained(tmp_path / "whisper")
    tokenizer = transformers.WhisperTokenizer(vocab=ids, merges=[], additional_special_tokens=special[1:])
    spectrogram = transformers.WhisperFeatureExtractor(chunk_length=1)
    transformers.WhisperProcessor(spectrogram, tokenizer).save_pretrained(tmp_path / "whisper")
    return tmp_path / "whisper"


def weights(checkpoint):
    return torch.load(checkpoint, weights_only=True)["state_dict"]


def same(first, second):
    return have_same_weights([weights(first.checkpoint)], [weights(second.checkpoint)])


def upgrade(old, *overrides):
    importlib.import_module("examples.upgrade").upgrade(Path(old), Path("upgraded.ckpt"), overrides)
    return "upgraded.ckpt"


@pytest.mark.parametrize(("gate", "learns"), [("and", True), ("or", True), ("xor", False)])
@pytest.mark.slow
def test_one_neuron_learns_only_what_a_line_separates(train, gate, learns):
    plug_in = ["--config-dir", EXAMPLES / "neuron", "model=neuron"]
    run = train(*plug_in, *GATES, f"data.target={gate}", "updates=400", "baselines=false")
    assert run.metrics["test"]["accuracy"] >= 0.97 if learns else run.metrics["test"]["accuracy"] < 0.85


def test_hidden_layers_solve_xor(train):
    run = train("model=relu", *GATES, "data.target=xor", "members=1", "updates=100", "baselines=false")
    assert run.metrics["test"]["accuracy"] >= 0.97


@pytest.mark.slow
def test_a_circuit_separates_the_moons_and_predicts_from_its_checkpoint(train, command, tmp_path):
    pytest.importorskip("pennylane")
    run = train("--config-dir", EXAMPLES / "quantum", "model=quantum", *MOONS)
    assert run.metrics["test"]["accuracy"] >= max(0.9, run.metrics["baselines"]["linear"]["accuracy"])
    moons = EXAMPLES / "quantum/moons.csv"
    command("predict", f"checkpoint={run.checkpoint}", f"input={moons}", "output=new.csv", "trust=examples")
    again = pd.read_csv(tmp_path / "new.csv").loc[run.predictions["row"], "predicted"]
    assert list(again) == list(run.predictions["predicted"])


@pytest.mark.slow
def test_the_examples_run_on_a_pretend_gpu(sentences, tiny_t5, tmp_path):
    pytest.importorskip("pennylane")
    pytest.importorskip("gymnasium")
    runs = [
        ["--config-dir", EXAMPLES / "quantum", "model=quantum", *MOONS, "model.layers=1", "baselines=false"],
        ["--config-dir", EXAMPLES / "neuron", "model=neuron", *MOONS, "baselines=false"],
        [*SEGMENTATION, "data.images=20", "test_data.images=4"],
        [*SHORT_GAME, "model.max_steps=5"],
        [*sentences, f"model.pretrained={tiny_t5}", "+trainer.limit_test_batches=1"],
    ]
    ends = [["trainer.max_epochs=1", f"run_dir={tmp_path / str(number)}"] for number in range(len(runs))]
    lines = [shlex.join(map(str, ["train", *run, *end])) for run, end in zip(runs, ends, strict=True)]
    line = [get_forking_python(), ROOT / "tests/support/pretend_gpu.py", *lines]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_dice_loss_of_a_certain_prediction_is_one_minus_the_mean_f1():
    segmentation = importlib.import_module("examples.segmentation.segmentation")
    shapes = segmentation.Shapes(images=2, seed=0)
    actual, predicted = shapes[0][1], shapes[1][1]
    logits = 100.0 * torch.nn.functional.one_hot(predicted[None], 3).movedim(-1, 1)
    loss = segmentation.DiceLoss(smooth=0)(logits, actual[None])
    assert loss.item() == pytest.approx(1 - f1_score(actual.ravel(), predicted.ravel(), average="macro"))


@pytest.mark.slow
def test_a_unet_learns_masks_and_its_score_is_that_of_its_predictions(train, command):
    small = ["data.images=320", "+data.size=16", "+test_data.size=16", "test_data.images=20", "trainer.max_epochs=6"]
    run = train(*SEGMENTATION, "schedule=onecycle", "optimizer.lr=0.01", *small)
    command("predict", f"checkpoint={run.checkpoint}", "trust=examples", "output=logits.pt")
    shapes = importlib.import_module("examples.segmentation.segmentation").Shapes(images=20, seed=1, size=16)
    actual = torch.stack([shapes[index][1] for index in range(20)]).ravel()
    iou = jaccard_score(actual, torch.load("logits.pt").argmax(dim=1).ravel(), average="macro")
    assert run.metrics["test"]["iou"] == pytest.approx(iou, abs=1e-3)
    assert iou > 1.5 * jaccard_score(actual, torch.zeros_like(actual), average="macro")


def test_a_return_discounts_later_rewards():
    reinforce = pytest.importorskip("examples.reinforcement.reinforce")
    assert reinforce.discounted([1, 2, 4], 0.5) == [3, 4, 4]


@pytest.mark.slow
def test_a_policy_learns_plays_again_and_resumes_to_the_same_weights(train, predict, interrupted, command):
    pytest.importorskip("gymnasium")
    whole = train(*SHORT_GAME, "trainer.max_epochs=8")
    scores = whole.metrics["test"]
    assert scores["test/return"] > 3 * scores["test/return_random"]
    assert "Testing" not in whole.printed
    assert predict(whole.checkpoint)["return"].mean() == pytest.approx(scores["test/return"])

    stopped = interrupted(*SHORT_GAME, "trainer.max_epochs=8")
    command("train", f"resume={stopped.folder}")
    assert whole.metrics["best_epoch"] > 1 and same(whole, stopped)


def test_a_policy_takes_a_class_with_discrete_states_and_refuses_continuous_actions(train, refusal):
    pytest.importorskip("gymnasium")
    lake = "model.env={_target_:gymnasium.envs.toy_text.FrozenLakeEnv,_partial_:true}"
    run = train(*SHORT_GAME, lake, "trainer.max_epochs=1")
    assert weights(run.checkpoint)["network.body.0.weight"].shape == (64, 4 * 4)
    assert "expected discrete actions" in refusal("train", *GAME, "model.env=Pendulum-v1")
    assert "_target_" in refusal("train", *GAME, "model.env=my_module:Game-v0")


def test_a_policy_of_the_first_release_still_balances_the_pole(predict, refusal):
    pytest.importorskip("gymnasium")
    old = ROOT / "tests/stored/format-1/reinforcement.ckpt"
    assert "python -m examples.upgrade" in refusal("predict", f"checkpoint={old}")
    assert list(predict(upgrade(old), "data.test=3")["return"]) == [500] * 3


@pytest.mark.parametrize("tree", [[], ["tree.max_leaf_nodes=null", "tree.min_samples_leaf=1"]])
@pytest.mark.slow
def test_rules_agree_with_their_tree_on_every_test_row(expert, tmp_path, tree):
    expert(*tree, f"run_dir={tmp_path}")
    assert FinishedRun(tmp_path, "").metrics["test"]["agreement"] == 1


def test_typed_rules_give_answers_and_reasons(expert, tmp_path):
    files = ["rules=examples/expert_system/loans.yaml", "input=examples/expert_system/applicants.csv"]
    expert(*files, f"output={tmp_path / 'answers.csv'}")
    assert pd.read_csv(tmp_path / "answers.csv").to_numpy().tolist() == [
        ["yes", "high income"],
        ["yes", "owns a house > has backing"],
        ["yes", "married > has backing"],
        ["no", "otherwise"],
    ]


@pytest.mark.parametrize(
    "condition",
    [
        "{income: {above: \"open('RAN', 'w') and 1\"}}",
        "{income: {above: !!python/object/apply:builtins.open [RAN, w]}}",
        "{income: {over: 1}}",
        "{income: {above: 1}, income: {at_most: 2}}",
        "income > 1",
    ],
)
def test_a_rule_that_is_not_plain_data_is_refused_and_never_run(expert, tmp_path, condition):
    rules, ran = tmp_path / "rules.yaml", tmp_path / "ran"
    rules.write_text(f"goal: y\nrules:\n- if: {condition.replace('RAN', str(ran))}\n  then: {{y: 1}}\n")
    with pytest.raises(SystemExit, match="rules.yaml"):
        expert(f"rules={rules}", "input=examples/expert_system/applicants.csv")
    assert not ran.exists()


def test_near_copies_stay_on_one_side():
    split = pytest.importorskip("examples.pairs").split
    texts = pd.read_csv(EXAMPLES / "translation/django_en_de.csv")["en"]
    copies = pd.concat([texts, texts.str.upper() + "s"])
    side = np.full(len(copies), -1)
    for number, rows in enumerate(split(copies, test=0.3, validation=0.1, seed=0)):
        side[rows] = number
    assert set(side) == {0, 1, 2} and (side[: len(texts)] == side[len(texts) :]).all()


@pytest.mark.slow
def test_a_translator_resumes_to_the_same_weights_but_not_on_other_data(
    train, sentences, tiny_t5, interrupted, command, refusal, tmp_path
):
    arguments = [*sentences, f"model.pretrained={tiny_t5}"]
    whole, stopped = train(*arguments), interrupted(*arguments)
    table = tmp_path / "pairs.csv"
    original = table.read_bytes()
    table.write_bytes(original + b"One more,Noch eins\n")
    assert "has changed" in refusal("train", f"resume={stopped.folder}")
    table.write_bytes(original)
    command("train", f"resume={stopped.folder}")
    assert whole.metrics["best_epoch"] == 2 and same(whole, stopped)
    assert all(name.startswith("network.decoder.") for name in weights(whole.checkpoint))


@pytest.mark.slow
@pytest.mark.parametrize("example", ["speech", "translation"])
def test_a_tiny_model_learns_and_predicts_also_from_the_first_releases_layout(
    example, train, predict, request, tmp_path
):
    data, model, own = {
        "speech": ("clips", "tiny_whisper", {"language": "de"}),
        "translation": ("sentences", "tiny_t5", {"prompt": "translate: this, please"}),
    }[example]
    own["pretrained"] = str(request.getfixturevalue(model))
    keys = [f"model.{key}='{value}'" for key, value in own.items()]
    run = train(*request.getfixturevalue(data), *keys, "model.lr=0.05", "trainer.max_epochs=8")
    sample = pd.read_csv(run.folder / "predictions.csv", keep_default_na=False).iloc[0]
    assert sample.predicted != sample.before
    (tmp_path / "new.txt").write_text(sample.source)
    new = f"data.input={sample.source if example == 'speech' else 'new.txt'}"
    written = predict(run.checkpoint, new)
    assert sample.predicted.startswith(written["predicted"][0])  # In a batch, a longer source allows more tokens.

    torch.save({"format": 1, "package": "kindling", example: weights(run.checkpoint), "model": own}, "old.ckpt")
    assert predict(upgrade("old.ckpt"), new).equals(written)
    assert have_same_weights(
        [weights(run.checkpoint)], [kindling.load("upgraded.ckpt", trust="examples").module.state_dict()]
    )


@pytest.mark.hub
@pytest.mark.slow
def test_whisper_transcribes_a_new_file(train, clips, predict):
    run = train(*clips)
    assert run.metrics["test"]["test/wer"] < 0.5
    sample = run.predictions.iloc[0]
    assert list(predict(run.checkpoint, f"data.input={sample.source}")["predicted"]) == [sample.predicted]


@pytest.mark.hub
@pytest.mark.slow
def test_t5_translates_new_text(train, sentences, predict, tmp_path):
    run = train(*sentences)
    (tmp_path / "new.txt").write_text("The house is small.\n")
    assert "Haus" in predict(run.checkpoint, "data.input=new.txt")["predicted"][0]
