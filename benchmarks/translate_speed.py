"""Training and decoding speed of `recurra translate` on Multi30k, against the same network in PyTorch.

python benchmarks/translate_speed.py --model DIR        (trained on it with default settings)

PyTorch decodes with that model's weights, so both do the same search and must find the same translations. We go from
strings to strings, and it goes from ready-made ids to ids, at the quickest of three batch sizes.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from app_steps import listed, prepared, time_steps
from harness import DATA, TORCH_SETTINGS, in_own_process, median_seconds, print_table

DECODING_BATCH_TOKENS = (1000, 2000, 4000)  # of the source
BEAMS = {"greedy": 1, "beam of 4": 4}
LEAST_AGREEMENT = 0.95  # we split a line of several sentences, and rounding turns a few near ties


def sizes_of(model):
    return [model.config.vocabulary_size, model.config.outputs, model.config.units, model.config.layers]


def recurra_step(source, target):
    with prepared("translate", source, target) as (task, run):
        seconds, batches, weights = time_steps(task, run)
    return seconds, listed(batches), weights, sizes_of(task.model)


def torch_steps(batches, weights, sizes):
    import torch
    import torch_peers as peers

    batches = [[torch.tensor(part).t().contiguous() for part in batch] for batch in batches]
    return peers.training_seconds(partial(peers.Translator, *sizes), batches, weights, ["fused"])


def recurra_decoding(path, sources):
    from recurra.apps import translate

    model = translate.load(path)
    runs = [partial(model.predict, sources, greedy=beam == 1) for beam in BEAMS.values()]
    return [(median_seconds(run, 2), [answer["translation"] for answer in run()]) for run in runs]


def as_torch_weights(model):
    def gru(cell, suffix=""):
        def reordered(weight):
            update, reset, candidate = np.split(weight, 3, axis=-1)
            return np.concatenate([reset, update, candidate], axis=-1).T

        kernel, recurrent_kernel, biases = cell.get_weights()
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        parts = zip(names, (kernel, recurrent_kernel, *biases), strict=True)
        return {f"{name}_l0{suffix}": reordered(weight) for name, weight in parts}

    modules = {"embedding": {"weight": model.embedding.table.numpy()}}
    for depth, attention in enumerate(model.attentions):
        encoder = model.encoders[depth].layer
        modules[f"encoders.{depth}"] = gru(encoder.forward_layer.cell) | gru(
            encoder.backward_layer.cell, "_reverse"
        )
        modules[f"decoders.{depth}"] = gru(model.decoders[depth].layer.cell)
        for name in ("query", "output"):
            kernel, bias = getattr(attention, f"{name}_dense").get_weights()
            modules[f"attentions.{depth}.{name}"] = {"weight": kernel.T, "bias": bias}
        memory = np.concatenate(
            [*attention.key_dense.get_weights(), *attention.value_dense.get_weights()], axis=1
        )
        modules[f"attentions.{depth}.memory"] = {"weight": memory.T}
        for name in ("after_encoders", "after_decoders", "after_attentions"):
            residual = getattr(model, name)[depth]
            modules[f"{name}.{depth}"] = {"weight": residual.scale.numpy(), "bias": residual.shift.numpy()}
    return {f"{module}.{name}": weight for module, own in modules.items() for name, weight in own.items()}


def torch_decoding(weights_file, sizes, sources, limits):
    import torch
    import torch_peers as peers

    model = peers.Translator(*sizes, "packed").eval()  # padded would change the answers
    model.load_state_dict({name: torch.tensor(weight) for name, weight in np.load(weights_file).items()})

    def translate(beam, batch_tokens):
        answers = {}
        for rows in peers.length_batches(list(map(len, sources)), batch_tokens):
            batch = peers.padded(
                [i for row in rows for i in sources[row]], [len(sources[row]) for row in rows]
            )
            answers.update(zip(rows, model.search(*batch, torch.tensor(limits)[rows], beam), strict=True))
        return [answers[row] for row in range(len(sources))]

    return [
        (
            min(median_seconds(partial(translate, beam, tokens)) for tokens in DECODING_BATCH_TOKENS),
            translate(beam, DECODING_BATCH_TOKENS[0]),
        )
        for beam in BEAMS.values()
    ]


def decoding_rows(path, sources):
    from recurra.apps.data.collating import padded
    from recurra.apps.text import PADDING, Subwords
    from recurra.apps.translate.network import TranslationNetwork
    from recurra.apps.translate.search import length_limits
    from recurra.apps.versions.earlier import load_earlier

    model = load_earlier(path, TranslationNetwork).model
    subwords = Subwords.from_config(model.config.subwords)
    ids = subwords.encode_all(sources)
    limits = length_limits(list(map(len, ids)), model.config.length_ratio).numpy().tolist()
    ours = in_own_process(recurra_decoding, path, sources)
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder, "weights.npz"))
        np.savez(file, **as_torch_weights(model))
        closed = [[*row.tolist(), PADDING] for row in ids]
        theirs = in_own_process(
            torch_decoding, file, sizes_of(model), closed, limits, environment=TORCH_SETTINGS
        )
    outputs = np.array(model.config.outputs, "int32")
    for name, (seconds, texts), (peer_seconds, places) in zip(BEAMS, ours, theirs, strict=True):
        peer_texts = subwords.decode(padded([outputs[row] for row in places])[0]).numpy()
        agreement = np.mean([text == peer.decode() for text, peer in zip(texts, peer_texts, strict=True)])
        assert agreement >= LEAST_AGREEMENT, f"Only {agreement:.0%} of the translations are the same."
        yield f"{name}, sentences/s ({agreement:.1%} alike)", len(sources), seconds, peer_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    folder = arguments.data / "multi30k"
    ours, batches, weights, sizes = in_own_process(
        recurra_step, str(folder / "train.en"), str(folder / "train.de")
    )
    peers = in_own_process(torch_steps, batches, weights, sizes, environment=TORCH_SETTINGS)
    rows = [("training, pairs/s", sum(len(batch[0]) for batch in batches), ours, min(peers.values()))]
    rows += decoding_rows(arguments.model, (folder / "test.en").read_text("utf-8").splitlines())
    print_table(
        [f"{weights:,} weights", "Recurra", "PyTorch", "speed-up"],
        [[name, f"{count / a:,.0f}", f"{count / b:,.0f}", f"{b / a:.2f}x"] for name, count, a, b in rows],
    )


if __name__ == "__main__":
    main()
