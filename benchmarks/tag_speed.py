"""Training and tagging speed of `recurra tag` on UD English EWT, against the same network in PyTorch, and UDPipe 1.

python benchmarks/tag_speed.py --model DIR        (an export trained on EWT with default settings)

In training both get their features as ready-made ids. Tagging goes from strings in memory to a
list of tags for each sentence, over all three splits. UDPipe is another model: it has one thread, and is trained for
UPOS alone, for one iteration on part of the data. Only its `tag` calls are timed.
"""

import argparse
import itertools
import re
import time
from functools import partial
from pathlib import Path

from app_steps import listed, prepared, time_steps
from harness import DATA, TORCH_SETTINGS, in_own_process, print_table

from recurra.apps.formats import read_tagged

TAGGING_BATCH_TOKENS = 4000
WARM_UP_SENTENCES = 1000
UDPIPE_SENTENCES = 1500
# UPOS alone, as the others predict, is also UDPipe's quickest.
UDPIPE_OPTIONS = "iterations=1;" + ";".join(
    f"{verb}_{column}=0" for verb in ("use", "provide") for column in ("lemma", "xpostag", "feats")
)
AFFIX_LENGTHS = range(1, 7)


def tagging_seconds(tag, sentences):
    tag(sentences[:WARM_UP_SENTENCES])
    start = time.perf_counter()
    tag(sentences)
    return time.perf_counter() - start


def count(sentences):
    return sum(map(len, sentences))


def recurra_step(path):
    from recurra.apps.tag.segmenter import UNITS

    with prepared("tag", path) as (task, run):
        seconds, batches, weights = time_steps(task, run)
    words = task.model.words.features
    segmenter = task.model.segmenter.features
    config = task.model.config

    word_groups = [[0], [*range(1, 7), 13], [*range(7, 13)]]
    letter_groups = [[0, 2, 3, 4], [1, 5]]
    sizes = [
        [*words.embedding.table.shape, word_groups, config.units, config.layers, len(config.tags)],
        [*segmenter.embedding.table.shape, letter_groups, UNITS, 1, 1],
    ]
    return seconds, listed(batches), weights, sizes


def torch_steps(batches, weights, sizes):
    import torch
    import torch_peers as peers

    def tensors(word_ids, pieces, owners, which, lengths, tags, letter_ids, counts, opens):
        words = torch.tensor(word_ids), *peers.padded(which, lengths)
        letters = torch.tensor(letter_ids), *peers.padded(range(len(letter_ids)), counts)
        return words, peers.padded(tags, lengths)[0], letters, peers.padded(opens, counts)[0]

    return peers.training_seconds(
        partial(peers.Tagger, *sizes), list(itertools.starmap(tensors, batches)), weights
    )


def recurra_rates(path, sentences, texts):
    from recurra.apps import tag

    tagger = tag.load(path)
    return (
        count(sentences) / tagging_seconds(tagger.tag_tokens, sentences),
        count(sentences) / tagging_seconds(lambda part: [a["tags"] for a in tagger.stream(part)], texts),
    )


def torch_rates(sizes, train, sentences):
    """For each layout. Its weights are random, which changes none of its work."""
    import torch
    import torch_peers as peers

    def features(word):
        lower = word.lower()
        shape = re.sub(r"\d", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]{2,}", "AA", word)))
        return enumerate(
            [lower, *(lower[:n] for n in AFFIX_LENGTHS), *(lower[-n:] for n in AFFIX_LENGTHS), shape]
        )

    seen = dict.fromkeys(feature for word in set().union(*train) for feature in features(word))
    known = dict(zip(seen, range(1, sizes[0]), strict=False))
    names = [str(tag) for tag in range(sizes[-1])]

    @torch.inference_mode()
    def tag(model, rows):
        answers = [None] * len(rows)
        for indices in peers.length_batches(list(map(len, rows)), TAGGING_BATCH_TOKENS):
            places = {}
            which = [places.setdefault(word, len(places)) for i in indices for word in rows[i]]
            ids = torch.tensor([[known.get(feature, 0) for feature in features(word)] for word in places])
            best = model(ids, *peers.padded(which, [len(rows[i]) for i in indices])).argmax(2).T.tolist()
            for i, row in zip(indices, best, strict=True):
                answers[i] = [names[tag] for tag in row[: len(rows[i])]]
        return answers

    models = {layout: peers.FeatureTagger(*sizes, layout, False).eval() for layout in peers.LAYOUTS}
    return {
        k: count(sentences) / tagging_seconds(partial(tag, model), sentences) for k, model in models.items()
    }


def udpipe_rates(train, train_tags, sentences):
    """On `sentences`, and on its training data: its speed may depend on which words it knows."""
    import tempfile

    from ufal import udpipe

    def sentence(tokens, tags=()):
        made = udpipe.Sentence()
        for token, tag in itertools.zip_longest(tokens, tags, fillvalue=""):
            made.addWord(token).upostag = tag
        return made

    examples = udpipe.Sentences()
    error = udpipe.ProcessingError()
    for example in map(sentence, train, train_tags, strict=False):
        examples.append(example)
    trained = udpipe.Trainer.train(
        "morphodita_parsito", examples, udpipe.Sentences(), "none", UDPIPE_OPTIONS, "none", error
    )
    if error.occurred():
        raise RuntimeError(error.message)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model").write_bytes(trained)
        model = udpipe.Model.load(str(Path(scratch, "model")))

    def rate(rows):
        seconds = tagging_seconds(
            lambda part: [model.tag(made, model.DEFAULT) for made in part], list(map(sentence, rows))
        )
        return count(rows) / seconds

    return rate(sentences), rate(train)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    files = [
        next((arguments.data / "ud_en_ewt").glob(f"{split}.conllu*")) for split in ("train", "dev", "test")
    ]
    train, dev, test = (list(read_tagged(file)) for file in files)
    tokens = [s.tokens for s in train]
    tags = [s.tags for s in train]
    sentences, texts = zip(*((s.tokens, s.text) for s in train + dev + test), strict=True)
    part = slice(None, None, max(len(train) // UDPIPE_SENTENCES, 1))

    seconds, batches, weights, sizes = in_own_process(recurra_step, str(files[0]))
    peer_seconds = in_own_process(torch_steps, batches, weights, sizes, environment=TORCH_SETTINGS)
    trained = sum(len(batch[3]) for batch in batches)
    tagging, raw = in_own_process(recurra_rates, arguments.model, sentences, texts)
    peers = in_own_process(torch_rates, sizes[0], tokens, sentences, environment=TORCH_SETTINGS)
    udpipe, on_known = in_own_process(udpipe_rates, tokens[part], tags[part], sentences)

    def beside(rate, ours):
        return [f"{rate:,.0f}", f"{ours / rate:.2f}x"]

    training = trained / seconds
    print_table(
        [f"{weights:,} weights", "training, tokens/s", "our speed-up", "tagging, tokens/s", "our speed-up"],
        [
            ["Recurra, pretokenized", f"{training:,.0f}", "", f"{tagging:,.0f}", ""],
            ["Recurra, from raw text", "", "", f"{raw:,.0f}", ""],
            *(
                [
                    f"PyTorch, {layout}",
                    *beside(trained / peer_seconds[layout], training),
                    *beside(rate, tagging),
                ]
                for layout, rate in peers.items()
            ),
            ["UDPipe 1", "", "", f"{udpipe:,.0f}", ""],
            ["UDPipe 1, on words it was trained on", "", "", f"{on_known:,.0f}", ""],
        ],
    )


if __name__ == "__main__":
    main()
