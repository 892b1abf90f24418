"""A Hugging Face text encoder with the library's own head for sequence classification."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kindling.core.errors import UserError
from kindling.core.plugin import Preset
from kindling.networks import hugging_face

EPOCH_COUNT, BATCH_SIZE, MIN_UPDATES = 3, 32, 150
MAX_CHUNK_TOKENS = 2048  # per forward pass in eval mode, including padding
LABEL_KEYS = ("id2label", "label2id", "problem_type", "_name_or_path")  # config entries that a new head invalidates
PROBLEM_TYPES = {
    "softmax": "single_label_classification",
    "sigmoid": "multi_label_classification",
    "identity": "regression",
}


class Transformer(nn.Module):
    """Takes token ids [batch, tokens], padded on the right with -1.

    `body` is the library's model without its last linear layer, which is `head`.
    `architecture` is the library's config as plain data, with which a checkpoint rebuilds the network offline.
    """

    downloads_weights = True
    takes_tokens = True  # A table then tokenizes its text with the tokenizer of `name`.
    needs_linear_head = True  # With transfer=frozen, the heads then merge into one that the library loads.

    def __init__(
        self, inputs: int, outputs: int, *, name: str, pretrained: bool, architecture: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        if not isinstance(pretrained, bool):
            raise UserError("model.pretrained: expected true or false. Give a model's directory as model.name.")
        self.body = _create_library_model(name, architecture, pretrained=pretrained)
        config = hugging_face.serialize_config(self.body.config)
        self.stored = {"architecture": {key: value for key, value in config.items() if key not in LABEL_KEYS}}

        *hidden_layers, (self.head_name, library_head) = _list_top_level_linear_layers(self.body)
        self.body.set_submodule(self.head_name, nn.Identity())
        self.head = nn.Linear(library_head.in_features, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.head.bias.requires_grad_(library_head.bias is not None)
        # The pooler's layer is untrained in most checkpoints. As the identity, it passes on the pretrained features.
        for _, layer in hidden_layers[-1:]:
            if layer.in_features == layer.out_features:
                nn.init.eye_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        if pretrained or architecture:  # Word embeddings are up to half of the weights, and few of them would learn.
            self.body.get_input_embeddings().requires_grad_(False)

    @staticmethod
    def get_preset(sample_count: int, transfer: str) -> Preset:
        """The data gives the head's learning rate. `body_rate=auto` derives the body's from its width."""
        if transfer == "frozen":
            return {}
        validation = 0.05 if sample_count >= 5000 else 0.1
        return {
            "data.batch_size": BATCH_SIZE,
            "evaluation.validation": validation,
            "updates": max(MIN_UPDATES, int(EPOCH_COUNT * (1 - validation) * sample_count / BATCH_SIZE)),
            "head_first": 0.0,  # A head of zeros passes no gradient to the body at first.
        }

    def forward(self, tokens: Tensor) -> Tensor:  # [batch, tokens] -> [batch, outputs]
        if not isinstance(tokens, Tensor) or tokens.dtype not in (torch.int32, torch.int64):
            raise UserError("model=transformer reads the text column of a table. Use data=table, or another model.")
        if torch.compiler.is_exporting():
            return self.head(self._compute_features(tokens))
        lengths = (tokens >= 0).sum(dim=1)
        if self.training:  # The sampler has grouped the batch by length.
            return self.head(self._compute_features(tokens[:, : int(lengths.max())]))
        order = lengths.argsort(descending=True, stable=True)
        chunks, start = [], 0
        while start < len(order):
            length = int(lengths[order[start]])
            indices = order[start : start + max(1, MAX_CHUNK_TOKENS // length)]
            chunks.append(self._compute_features(tokens[indices, :length]))
            start += len(indices)
        return self.head(torch.cat(chunks)[order.argsort()])

    def _compute_features(self, tokens: Tensor) -> Tensor:  # -> [batch, width]
        mask = tokens >= 0
        input_ids = tokens.where(mask, self.body.config.pad_token_id).long()
        return self.body(input_ids=input_ids, attention_mask=mask.long()).logits

    def save_pretrained(self, directory: Path, description: dict[str, Any]) -> None:
        """Write what AutoModelForSequenceClassification and AutoTokenizer load. The scaling is already in `head`."""
        output = description["output"]
        if "tokenizer" not in description["input"]:
            raise UserError("This model has no tokenizer to export. Use format=onnx.")
        names = output.get("classes") or output.get("targets") or [output["target"]]
        if len(names) < self.head.out_features:  # The quantiles of data.coverage follow the predictions.
            names = [*names, *(f"{side}_{name}" for side in ("lower", "upper") for name in names)]
        values = {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}
        config = hugging_face.restore_config(
            self.stored["architecture"] | values | {"problem_type": PROBLEM_TYPES[output["activation"]]}
        )
        model = hugging_face.import_transformers().AutoModelForSequenceClassification.from_config(config)
        weights = self.body.state_dict() | self.head.state_dict(prefix=f"{self.head_name}.")
        if model.get_submodule(self.head_name).bias is None and weights.pop(f"{self.head_name}.bias").any():
            raise UserError(f"The head of {type(model).__name__} has no bias, but this model has. Use format=onnx.")
        model.load_state_dict(weights)
        model.save_pretrained(directory)
        for key in ("tokenizer", "tokenizer_config"):
            (directory / f"{key}.json").write_text(json.dumps(description["input"][key]))


def _create_library_model(name: str, architecture: dict[str, Any] | None, *, pretrained: bool) -> Any:
    transformers = hugging_face.import_transformers()
    model_class = transformers.AutoModelForSequenceClassification
    options = {"dtype": torch.float32, "trust_remote_code": False}
    with hugging_face.explain_loading_errors("model.name", name):
        if architecture:
            config = hugging_face.restore_config(architecture)
        else:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder or getattr(config, "pad_token_id", None) is None:
            raise UserError(f"model.name={name} is no text encoder. Try sentence-transformers/all-MiniLM-L6-v2.")
        if not pretrained:
            return model_class.from_config(config, **options)
        hugging_face.announce_model_download(name)
        return model_class.from_pretrained(name, config=config, **options).train()


def _list_top_level_linear_layers(module: nn.Module, prefix: str = "") -> list[tuple[str, nn.Linear]]:
    """Those outside the stack of transformer blocks, with their names, in order of definition."""
    layers = []
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            layers.append((prefix + name, child))
        elif not isinstance(child, nn.ModuleList):
            layers += _list_top_level_linear_layers(child, f"{prefix}{name}.")
    return layers
