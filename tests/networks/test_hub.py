"""Downloads from a local imitation of the Hugging Face hub."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import constants

from kindling.networks.timm import Timm

NAME, COMMIT = "test_resnet.r160_in1k", "0" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.error_codes.pop(0) if self.server.error_codes else 200)
        self.send_header("ETag", '"abc"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("Content-Length", len(self.server.body))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def weights():
    torch.manual_seed(0)
    return timm.create_model(NAME).state_dict()


@pytest.fixture
def hub(weights, tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.body, server.error_codes = safetensors.torch.save(weights), []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def load_first_weight():
    return next(Timm(3, 2, name=NAME, size=32, pretrained=True).parameters())


def test_a_download_survives_a_503_and_is_announced_once(hub, weights, capsys):
    hub.error_codes = [503]
    assert torch.equal(load_first_weight(), next(iter(weights.values())))
    assert not hub.error_codes and f"Downloading timm/{NAME}" in capsys.readouterr().err
    load_first_weight()
    assert "Downloading" not in capsys.readouterr().err


def test_cached_bin_weights_load_offline(hub, weights, tmp_path, monkeypatch, capsys):
    repository = tmp_path / "cache" / f"models--timm--{NAME}"
    for directory in ("refs", f"snapshots/{COMMIT}"):
        (repository / directory).mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    torch.save(weights, repository / "snapshots" / COMMIT / "pytorch_model.bin")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert torch.equal(load_first_weight(), next(iter(weights.values())))
    assert "Downloading" not in capsys.readouterr().err


def test_missing_weights_are_an_error_that_names_the_alternative(hub, refusal, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    message = refusal("train", "data=fashion", "model=resnet18")
    assert "Could not get the weights" in message and "model.pretrained" in message and "model.size" not in message
