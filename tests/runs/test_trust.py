"""A stored file names no code that runs without `trust`, and holds no value of an environment variable."""

import copy
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import kindling
from kindling.commands import predict
from kindling.core.config import compose_config
from kindling.core.errors import UserError
from kindling.core.instantiate import iterate_targets
from kindling.core.references import resolve_references
from kindling.runs.directory import open_run

SECRET = "s3cr3t-value"
REFERENCE = "${oc.env:MY_TOKEN}"
PAYLOAD = {"_target_": "canary.record_call"}
RUNS = {
    "module": ["model=ordinary", "data=ordinary", "trainer.max_epochs=1"],
    "network": ["model=ordinary", "model._target_=ordinary.Network", "data=indexed", "updates=1", "baselines=false"],
    "table": ["data=line", "model=linear", "updates=1", "baselines=false"],
}


@pytest.fixture(autouse=True)
def canary(tmp_path, monkeypatch):
    """A harmless module, which no test may import."""
    (tmp_path / "canary.py").write_text("def record_call(*arguments, **keywords):\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    assert sys.modules.pop("canary", None) is None


def plant_everywhere(value):
    """Yield copies of `value`, with the payload in place of each node, and as a new entry of each container."""
    yield PAYLOAD
    if isinstance(value, dict):
        yield value | {"planted": PAYLOAD}
        yield value | PAYLOAD
        for key, child in value.items():
            yield from (value | {key: planted} for planted in plant_everywhere(child))
    elif isinstance(value, list | tuple):
        yield [*value, PAYLOAD]
        for index, child in list(enumerate(value))[:3]:
            yield from ([*value[:index], planted, *value[index + 1 :]] for planted in plant_everywhere(child))


@pytest.mark.parametrize("kind", RUNS)
def test_a_target_at_any_position_of_a_model_is_never_imported(train, project, no_report, kind):
    run = train(project, *RUNS[kind])
    Path("new.csv").write_text("x\n1\n")
    new_data = ["input=new.csv"] if kind == "table" else []
    config = compose_config("predict", ["checkpoint=planted.ckpt", "trust=ordinary", "accelerator=cpu", *new_data])
    content = torch.load(run.checkpoint)
    torch.save(content, "planted.ckpt")
    predict.main(config)
    loaded_count = 0
    for planted in plant_everywhere(content):
        torch.save(planted, "planted.ckpt")
        with suppress(UserError):
            model = kindling.load("planted.ckpt", trust=["ordinary"])
            assert PAYLOAD["_target_"] not in iterate_targets(vars(model))
            loaded_count += 1
            used_keys = ("trainer", "data", "test_data", "plain_data", "loader")
            if PAYLOAD["_target_"] in iterate_targets([planted["config"].get(key) for key in used_keys]):
                with suppress(KeyError, TypeError):  # The payload has replaced a required entry.
                    predict.main(config)
        assert "canary" not in sys.modules
    assert loaded_count > 50


def test_a_target_at_any_position_of_a_last_checkpoint_is_refused(train, project, no_report):
    run = train(project, *RUNS["module"])
    content, config = torch.load(run.folder / "last.ckpt"), run.config
    for planted in plant_everywhere(content):
        torch.save(planted, run.folder / "last.ckpt")
        with pytest.raises(UserError), open_run(config, writes=(), resume=True):
            pass


def test_a_target_as_the_stored_precision_is_refused_by_name(train, refusal, project, no_report):
    content = torch.load(train(project, *RUNS["module"]).checkpoint)
    content["config"]["trainer"]["precision"] = PAYLOAD
    torch.save(content, "planted.ckpt")
    assert "canary.record_call" in refusal("predict", "checkpoint=planted.ckpt", "trust=ordinary")


@pytest.mark.parametrize("kind", ["module", "network"])
def test_a_reference_is_stored_and_resolved_again(train, command, refusal, project, monkeypatch, kind):
    import ordinary

    monkeypatch.setenv("MY_TOKEN", SECRET)
    references = [f"+secret={REFERENCE}", "+data.token=${secret}", "+model.token=${secret}"]
    run = train(project, *RUNS[kind], *references, "logger=csv", "callbacks=[checkpoint]")
    files = [file for file in run.folder.rglob("*") if file.is_file()]
    assert [file.name for file in files if SECRET.encode() in file.read_bytes()] == []
    assert run.config["data"]["token"] == REFERENCE

    monkeypatch.setenv("MY_TOKEN", "rotated")
    model = kindling.load(run.folder, trust=["ordinary"])
    assert (model.module.hparams if kind == "module" else ordinary.Network.arguments[-1])["token"] == "rotated"
    monkeypatch.delenv("MY_TOKEN")
    assert "variable MY_TOKEN" in refusal("predict", f"checkpoint={run.folder}", "trust=ordinary")
    assert "variable MY_TOKEN" in refusal("train", f"resume={run.folder}")


def test_a_stored_reference_is_not_resolved_for_untrusted_code(train, no_report, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", SECRET)
    original = torch.load(train(*RUNS["table"]).checkpoint)
    for section in ("network", "ensemble"):
        content = copy.deepcopy(original)
        (content[section][0] if section == "ensemble" else content[section])["activation"] = REFERENCE
        torch.save(content, "planted.ckpt")
        with pytest.raises(UserError, match="`trust` does not list") as refused:
            kindling.load("planted.ckpt", trust=["ordinary"])
        assert SECRET not in str(refused.value)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("https://${seed}:${oc.env:MY_TOKEN}@host", "https://0:123@host"),
        ("${oc.decode:${oc.env:MY_TOKEN}}", 123),
        ("${oc.env:UNSET_VARIABLE,${oc.env:MY_TOKEN}}", "123"),
        ('${oc.env:MY_TOKEN,"it\'s a, b"}', "123"),
        ("${oc.env:MY_TOKEN,null}", "123"),
        ("[a, '${oc.env:MY_TOKEN}']", ["a", "123"]),
    ],
)
def test_each_form_of_reference_stays_unresolved(project, monkeypatch, expression, expected):
    monkeypatch.setenv("MY_TOKEN", "123")
    Path("data/secret.yaml").write_text(f"_target_: ordinary.Data\ntoken: {expression}")
    stored = compose_config("train", [project, "data=secret"])["data"]["token"]
    assert "123" not in str(stored) and resolve_references(stored) == expected


def test_kindlings_own_settings_are_stored_as_values(monkeypatch):
    monkeypatch.setenv("COUNT", "2")
    keys = ("seed", "trainer.num_nodes", "model.width", "data.lags")
    config = compose_config("train", [f"++{key}='${{oc.decode:${{oc.env:COUNT}}}}'" for key in keys])
    assert config["seed"] == config["trainer"]["num_nodes"] == config["model"]["width"] == config["data"]["lags"] == 2


def test_a_data_path_from_the_environment_is_read_and_not_stored(train, project, no_report, monkeypatch, tmp_path):
    (tmp_path / SECRET).mkdir()
    (tmp_path / SECRET / "t.csv").write_text("x,y\n" + "".join(f"{x / 7},{x / 3}\n" for x in range(60)))
    monkeypatch.setenv("MY_TOKEN", str(tmp_path / SECRET))
    run = train("data=table", f"data.path={REFERENCE}/t.csv", "data.target=y", "updates=1", "baselines=false")
    assert run.config["data"]["path"] == f"{REFERENCE}/t.csv" and SECRET.encode() not in run.checkpoint.read_bytes()
