"""`compile` changes the speed of a run, and neither its result nor its files."""

from functools import partial

import pytest
import torch

import kindling
from kindling.training import compilation, hardware
from tests.support.runs import FinishedRun, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

TABLE = ["data=credit", "baselines=false", "members=2", "model.width=8", "model.embedding=null", "muon=false"]
TABLE += ["trainer.accelerator=cpu", "trainer.precision=32-true", "trainer.max_epochs=3", "model.dropout=0.1"]


@pytest.fixture
def captured_graphs(monkeypatch):
    """The graphs that torch.compile has captured. They run as they are, which saves the C++ build."""
    captured, compile_with_torch = [], torch.compile

    def compile_graph(graph, example_inputs, **options):
        captured.append(graph)
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(compile_with_torch, backend=compile_graph))
    for module in (compilation, hardware):
        monkeypatch.setattr(module, "has_compiler", lambda: True)
    return captured


@pytest.mark.slow
@pytest.mark.skipif(not compilation.has_compiler(), reason="needs a C++ compiler")
def test_a_compiled_run_has_the_weights_of_the_plain_loop_and_resumes_exactly(train, command, crash_after, monkeypatch):
    options = [*TABLE, "data.batch_size=null", "trainer.max_epochs=6", "optimizer.lr=0.003"]
    plain, compiled = train(*options, "trace=false"), train(*options, "compile=true")
    torch.testing.assert_close(compiled.weights, plain.weights, atol=1e-3, rtol=1e-3)
    crash_after(2, KeyboardInterrupt())
    with pytest.raises(SystemExit):
        command("train", *options, "compile=true", "run_dir=interrupted")
    command("train", "resume=interrupted")
    assert have_same_weights(FinishedRun(compiled.folder.with_name("interrupted"), "").weights, compiled.weights)


def test_auto_compiles_a_long_traced_fit_and_stores_the_decision(train, captured_graphs, monkeypatch):
    short = train(*TABLE)
    monkeypatch.setattr(hardware, "MIN_COMPILED_WORK", 10)
    untraced = train(*TABLE, "trace=false")
    images = train("data=fashion", "model=convnet", "model.width=4", "data.labels=40", "evaluation.test=0.01")
    assert (
        short.config["compile"] is untraced.config["compile"] is images.config["compile"] is False
        and not captured_graphs
    )
    long = train(*TABLE)
    assert long.config["compile"] is True and captured_graphs
    torch.testing.assert_close(long.weights, short.weights)


def test_a_task_in_the_plain_loop_is_compiled(train, captured_graphs):
    options = [*TABLE, "members=1", "trace=false"]
    compiled, plain = train(*options, "compile=true"), train(*options)
    assert captured_graphs
    torch.testing.assert_close(compiled.weights, plain.weights)


def test_the_checkpoint_of_a_compiled_module_has_its_own_keys(train, project, captured_graphs):
    options = [project, "model=classifier", "data=sequences", "trainer.max_epochs=1"]
    runs = train(*options, "compile=true"), train(*options)
    assert captured_graphs
    torch.testing.assert_close(*(torch.load(run.checkpoint, weights_only=True)["state_dict"] for run in runs))
    assert kindling.load(runs[0].folder, trust=["own"])


def test_without_a_compiler_only_an_explicit_request_is_refused(train, refusal, monkeypatch):
    monkeypatch.setenv("CXX", "missing-compiler")
    monkeypatch.setattr(hardware, "MIN_COMPILED_WORK", 10)
    assert train(*TABLE).config["compile"] is False
    assert "needs g++" in refusal("train", *TABLE, "compile=true")
