"""The sizes and weights of the architectures that can be read, under one set of names."""

import re
from typing import Any, NamedTuple

import numpy as np
import safetensors

from recurra.apps.errors import UserError
from recurra.apps.text.hub import ModelFiles

ARCHITECTURES = ("bert", "distilbert", "xlm-roberta")
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu")
DEFAULT_EPSILON = 1e-12
# Each pattern in a file's names, and what it is called here.
RENAMED = {
    r"^(bert|distilbert|roberta)\.": "",
    r"^(encoder|transformer)\.layer\.": "",
    r"attention\.(self\.query|q_lin)": "query",
    r"attention\.(self\.key|k_lin)": "key",
    r"attention\.(self\.value|v_lin)": "value",
    r"attention\.(output\.dense|out_lin)": "merge",
    r"attention\.output\.LayerNorm|sa_layer_norm": "attention_norm",
    r"intermediate\.dense|ffn\.lin1": "widen",
    r"output\.dense|ffn\.lin2": "narrow",
    r"output\.LayerNorm|output_layer_norm": "output_norm",
    r"^embeddings\.LayerNorm": "norm",
    r"^embeddings\.(word|position|token_type)_embeddings": r"\1",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
}
_USED = re.compile(r"(\d+\.\w+|norm|word|position|token_type)\.(weight|bias)")


class Architecture(NamedTuple):
    layers: int
    heads: int
    activation: str
    epsilon: float
    first_position: int  # the row of the positions' table that a text starts at


def read_architecture(files: ModelFiles) -> Architecture:
    config = files.json("config.json")
    if not config:
        raise UserError(f"{files.label}: found no config.json under that name.")

    def either(name: str, in_distilbert: str) -> Any:
        return config[name] if name in config else config[in_distilbert]

    kind = config.get("model_type", "bert")
    _require(files, "architecture", kind, ARCHITECTURES)
    _require(files, "kind of positions", config.get("position_embedding_type", "absolute"), ("absolute",))
    _require(files, "activation", either("hidden_act", "activation"), ACTIVATIONS)
    if config.get("is_decoder"):
        raise UserError(f"{files.label} is a decoder, and Recurra runs encoders.")
    return Architecture(
        layers=either("num_hidden_layers", "n_layers"),
        heads=either("num_attention_heads", "n_heads"),
        activation=either("hidden_act", "activation"),
        epsilon=config.get("layer_norm_eps", DEFAULT_EPSILON),
        first_position=config.get("pad_token_id", 1) + 1 if kind == "xlm-roberta" else 0,
    )


def _require(files: ModelFiles, what: str, found: str, known: tuple[str, ...]) -> None:
    if found not in known:
        raise UserError(
            f"{files.label}: its {what} is {found}, and Recurra runs only {', '.join(known)}. "
            "Use another model, such as sentence-transformers/all-MiniLM-L6-v2."
        )


def read_weights(files: ModelFiles) -> dict[str, np.ndarray]:
    """In float32, and without any head's. A matrix is [outputs, inputs]."""
    weights = {}
    for path in files.weight_files(re.compile("")):
        with safetensors.safe_open(path, "numpy") as stored:
            for key in stored.keys():  # noqa: SIM118
                name = _renamed(key)
                if _USED.fullmatch(name):
                    weights[name] = stored.get_tensor(key).astype(np.float32, copy=False)
    return weights


def _renamed(key: str) -> str:
    for pattern, name in RENAMED.items():
        key = re.sub(pattern, name, key)
    return key
