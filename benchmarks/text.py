"""Fine-tune a text encoder, beside transformers' Trainer with its default settings for as many epochs."""

import time
from functools import partial
from pathlib import Path

import pandas as pd
from measure import VERSUS, Bench, Outcome, Sides, header, report, timed

from kindling.data.table import Table
from kindling.networks.hugging_face import import_transformers
from kindling.networks.transformer import EPOCH_COUNT

MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
PEER = "transformers' Trainer"
TRANSFERS = ("finetune", "lora")
WARMUP_ROWS = 80


def finetune(bench: Bench) -> None:
    """`--text` holds train.csv and test.csv, whose first column is the text and whose last is its class."""
    if bench.text is None:
        print(f"\n{bench.name}: skipped, as it needs --text.")
        return
    train, test = (pd.read_csv(bench.text / f"{name}.csv").iloc[:, [0, -1]] for name in ("train", "test"))
    train, test = (frame.set_axis(["text", "label"], axis=1) for frame in (train, test))
    sample = train[train.label.isin(train.label.unique()[:2])].sample(WARMUP_ROWS, random_state=0)
    small = create_sides(bench, bench.folder / "small", sample[::2], sample[1::2], epoch_count=1)
    full = create_sides(bench, bench.folder / "full", train, test, epoch_count=EPOCH_COUNT)
    header(*VERSUS)
    rounds = [bench.once(small)]
    if not bench.quick:
        rounds = [bench.once(full) for _ in range(bench.repeats)]
    for transfer in TRANSFERS:
        pairs = [{"Kindling": outcomes[transfer], PEER: outcomes[PEER]} for outcomes in rounds]
        report(f"{bench.text.name}, {EPOCH_COUNT} epochs, transfer={transfer}", pairs)


def create_sides(bench: Bench, directory: Path, train: pd.DataFrame, test: pd.DataFrame, *, epoch_count: int) -> Sides:
    """Each side's time covers tokenizing, loading the weights and training."""
    directory.mkdir()
    train.to_csv(directory / "train.csv", index=False)
    test.to_csv(directory / "test.csv", index=False)
    data = f"data.path={directory / 'train.csv'}", f"data.test_path={directory / 'test.csv'}", "data.target=label"

    def encode_table() -> None:
        table = Table(path=directory / "train.csv", target="label", text=["text"], tokenizer=MODEL_NAME)
        table.encode(table.samples.labelled.nonzero()[0])

    def run_kindling(transfer: str) -> Outcome:
        model = "model=transformer", f"model.name={MODEL_NAME}", f"transfer={transfer}"
        metrics, _ = bench.train("data=table", *data, "data.text=[text]", *model, f"trainer.max_epochs={epoch_count}")
        return Outcome(timed(encode_table) + metrics["fit_seconds"], 1 - metrics["test"]["accuracy"])

    def run_trainer() -> Outcome:
        transformers, start_time = import_transformers(), time.perf_counter()
        codes = {label: code for code, label in enumerate(sorted({*train.label, *test.label}))}
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL_NAME)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL_NAME, num_labels=len(codes))

        def tokenize_rows(frame: pd.DataFrame) -> list[dict]:
            token_lists = tokenizer(frame.text.tolist(), truncation=True)["input_ids"]
            return [
                {"input_ids": ids, "labels": codes[label]} for ids, label in zip(token_lists, frame.label, strict=True)
            ]

        arguments = transformers.TrainingArguments(
            str(directory / "trainer"), num_train_epochs=epoch_count, save_strategy="no", use_cpu=True
        )
        trainer = transformers.Trainer(model, arguments, train_dataset=tokenize_rows(train), processing_class=tokenizer)
        trainer.train()
        seconds = time.perf_counter() - start_time
        result = trainer.predict(tokenize_rows(test))
        return Outcome(seconds, float((result.predictions.argmax(axis=1) != result.label_ids).mean()))

    return {transfer: partial(run_kindling, transfer) for transfer in TRANSFERS} | {PEER: run_trainer}
