"""A tiny Transformer with random weights, saved as the hub has them, and its forward pass in NumPy."""

import json
import string

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax

WIDTH = 16
HEADS = 2
POSITIONS = 24
WORDS = ["the", "cat", "dog", "parcel", "money", "password", "play", "##ing", "apple", "engine", "河", "."]
TOKENS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    *WORDS,
    *(p + c for p in ("", "##") for c in string.ascii_lowercase),
]
BERT_NAMES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "merge": "attention.output.dense",
    "first_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "second_norm": "output.LayerNorm",
}
DISTILBERT_NAMES = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "merge": "attention.out_lin",
    "first_norm": "sa_layer_norm",
    "widen": "ffn.lin1",
    "narrow": "ffn.lin2",
    "second_norm": "output_layer_norm",
}
SHAPES = {"widen": (2 * WIDTH, WIDTH), "narrow": (WIDTH, 2 * WIDTH)}


class TinyEncoder:
    def __init__(self, kind="bert", layers=1, seed=0, tokenizer=None):
        rng = np.random.default_rng(seed)
        self.kind = kind
        self.tokenizer = tokenizer or {
            "model": {"type": "WordPiece", "vocab": {t: i for i, t in enumerate(TOKENS)}}
        }

        def affine(part):
            if part.endswith("norm"):
                return rng.normal(1, 0.2, WIDTH), rng.normal(0, 0.2, WIDTH)
            shape = SHAPES.get(part, (WIDTH, WIDTH))
            return rng.normal(0, 0.2, shape), rng.normal(0, 0.2, shape[0])

        self.words = rng.normal(size=(len(TOKENS), WIDTH))
        self.positions = rng.normal(0, 0.3, (POSITIONS, WIDTH))
        self.types = rng.normal(size=(1, WIDTH)) * (kind != "distilbert")
        self.norm = affine("norm")
        self.blocks = [{part: affine(part) for part in BERT_NAMES} for _ in range(layers)]

    def save(self, folder, **changes):
        arrays = {
            "embeddings.word_embeddings.weight": self.words,
            "embeddings.position_embeddings.weight": self.positions,
        }
        arrays |= {"embeddings.LayerNorm.gamma": self.norm[0], "embeddings.LayerNorm.beta": self.norm[1]}
        if self.kind == "distilbert":
            names = {part: f"transformer.layer.{{}}.{name}" for part, name in DISTILBERT_NAMES.items()}
            config = {"n_layers": len(self.blocks), "n_heads": HEADS, "activation": "gelu"}
        else:
            names = {part: f"encoder.layer.{{}}.{name}" for part, name in BERT_NAMES.items()}
            config = {
                "num_hidden_layers": len(self.blocks),
                "num_attention_heads": HEADS,
                "hidden_act": "gelu",
            }
            arrays["embeddings.token_type_embeddings.weight"] = self.types
        for depth, block in enumerate(self.blocks):
            for part, (weight, bias) in block.items():
                arrays[names[part].format(depth) + ".weight"] = weight
                arrays[names[part].format(depth) + ".bias"] = bias
        prefix = self.kind.removeprefix("xlm-")
        folder.mkdir(parents=True, exist_ok=True)
        save_file(
            {f"{prefix}.{k}": v.astype("float32") for k, v in arrays.items()}, folder / "model.safetensors"
        )
        (folder / "config.json").write_text(json.dumps(config | {"model_type": self.kind} | changes))
        (folder / "tokenizer.json").write_text(json.dumps(self.tokenizer))
        return folder

    def states(self, ids):
        """Each layer's, for one sequence with its two marks."""

        def dense(x, layer):
            return x @ layer[0].T + layer[1]

        def norm(x, layer):
            return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * layer[0] + layer[1]

        first = 2 if self.kind == "xlm-roberta" else 0
        x = norm(self.words[ids] + self.positions[first : first + len(ids)] + self.types, self.norm)
        states = []
        for block in self.blocks:
            heads = zip(
                *(np.split(dense(x, block[part]), HEADS, 1) for part in ("query", "key", "value")),
                strict=True,
            )
            attended = np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v for q, k, v in heads])
            x = norm(x + dense(attended, block["merge"]), block["first_norm"])
            wide = dense(x, block["widen"])
            x = norm(
                x + dense(wide * (1 + erf(wide / np.sqrt(2))) / 2, block["narrow"]), block["second_norm"]
            )
            states.append(x)
        return states
