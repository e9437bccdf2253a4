"""Training and tagging speed of `recurra tag` on UD English EWT, against a PyTorch BiLSTM and UDPipe 1.

python benchmarks/tag_speed.py --model DIR        (an export trained on EWT with default settings)

Needs torch and ufal.udpipe. Tagging is timed from strings in memory to a list of tags for each sentence.
"""

import argparse
import itertools
import time
from pathlib import Path

from harness import DATA, in_own_process, print_table

from recurra.apps.formats import read_tagged

TRAINING_BATCH_TOKENS, TIMED_BATCHES = 600, 20
TAGGING_BATCH_TOKENS = 4000
WARM_UP_SENTENCES = 1000
UDPIPE_SENTENCES = 1500
# UPOS alone, as the others predict, is also UDPipe's quickest.
UDPIPE_OPTIONS = "iterations=1;" + ";".join(
    f"{verb}_{column}=0" for verb in ("use", "provide") for column in ("lemma", "xpostag", "feats")
)
NOTES = """\
Tagging: one pass over all three splits, {tokens:,} tokens, after warm-up.
Recurra's training: every step of the export's run but the first, its segmenter included.
PyTorch's: {batches} ready-made batches across all lengths, after warm-up, with the quicker of fused and
sparse Adam. It has words of 96, a character BiLSTM of 96, 2 x BiLSTM 160, and no segmenter.
UDPipe: one thread, UPOS only, trained for one iteration on {part:,} sentences, just to have a model.
Only its `tag` calls are timed. Trained in full, it would know more words."""


def tagging_seconds(tag, sentences):
    tag(sentences[:WARM_UP_SENTENCES])
    start = time.perf_counter()
    tag(sentences)
    return time.perf_counter() - start


def count(sentences):
    return sum(map(len, sentences))


def recurra_rates(path, sentences, texts):
    from recurra.apps import tag

    tagger = tag.load(path)
    return (
        tagger.export.metadata["training"]["tokens_per_second"],
        count(sentences) / tagging_seconds(tagger.tag_tokens, sentences),
        count(sentences) / tagging_seconds(lambda part: [a["tags"] for a in tagger.stream(part)], texts),
    )


def torch_rates(train, train_tags, sentences):
    """For each layout, training with the quicker optimizer, and tagging."""
    import torch
    import torch_peers as peers

    def numbered(rows):
        return {name: i for i, name in enumerate(sorted(set().union(*rows)), peers.UNKNOWN + 1)}

    def ids(rows, table):
        return peers.padded([[table.get(name, peers.UNKNOWN) for name in row] for row in rows])

    words, tags = numbered(train), numbered(train_tags)
    characters, names = numbered(words), {i: name for name, i in tags.items()}

    def inputs(rows):
        distinct = sorted(dict.fromkeys(itertools.chain(*rows)), key=len, reverse=True)
        spellings = ids([word if len(word) <= 16 else word[:8] + word[-8:] for word in distinct], characters)
        which = ids(rows, {word: i for i, word in enumerate(distinct)})
        return ids(rows, words)[0], *which, torch.nn.utils.rnn.pack_padded_sequence(*spellings)

    chosen = peers.spread(peers.length_batches(list(map(len, train)), TRAINING_BATCH_TOKENS), TIMED_BATCHES)
    batches = [(ids([train_tags[i] for i in c], tags)[0], *inputs([train[i] for i in c])) for c in chosen]
    tokens = count(train[i] for indices in chosen for i in indices)

    def rates(layout):
        sizes = [max(table.values()) + 1 for table in (words, characters, tags)]
        models = [peers.Tagger(*sizes, layout, optimizer) for optimizer in peers.OPTIMIZERS]
        training = tokens / min(peers.training_seconds(model, batches) for model in models)
        model = models[0].eval()

        @torch.inference_mode()
        def tag(rows):
            answers = [None] * len(rows)
            for indices in peers.length_batches(list(map(len, rows)), TAGGING_BATCH_TOKENS):
                best = model(*inputs([rows[i] for i in indices])).argmax(2).T.tolist()
                for i, row in zip(indices, best, strict=True):
                    answers[i] = list(map(names.get, row[: len(rows[i])]))
            return answers

        return training, count(sentences) / tagging_seconds(tag, sentences)

    return {layout: rates(layout) for layout in peers.LAYOUTS}


def udpipe_rates(train, train_tags, sentences):
    """On `sentences`, and on its training data: its speed may depend on which words it knows."""
    import tempfile

    from ufal import udpipe

    def sentence(tokens, tags=()):
        made = udpipe.Sentence()
        for token, tag in itertools.zip_longest(tokens, tags, fillvalue=""):
            made.addWord(token).upostag = tag
        return made

    examples, error = udpipe.Sentences(), udpipe.ProcessingError()
    for example in map(sentence, train, train_tags):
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
    train, dev, test = (
        list(read_tagged(next((arguments.data / "ud_en_ewt").glob(f"{split}.conllu*"))))
        for split in ("train", "dev", "test")
    )
    tokens, tags = [s.tokens for s in train], [s.tags for s in train]
    sentences, texts = zip(*((s.tokens, s.text) for s in train + dev + test), strict=True)
    part = slice(None, None, max(len(train) // UDPIPE_SENTENCES, 1))

    training, tagging, raw = in_own_process(recurra_rates, arguments.model, sentences, texts)
    peers = in_own_process(torch_rates, tokens, tags, sentences)
    udpipe, on_known = in_own_process(udpipe_rates, tokens[part], tags[part], sentences)

    def beside(rate, ours):
        return [f"{rate:,.0f}", f"{ours / rate:.2f}x"]

    print_table(
        ["", "training, tokens/s", "Recurra's speed-up", "tagging, tokens/s", "Recurra's speed-up"],
        [
            ["Recurra, pretokenized", f"{training:,.0f}", "", f"{tagging:,.0f}", ""],
            ["Recurra, from raw text", "", "", f"{raw:,.0f}", ""],
            *([f"PyTorch, {k}", *beside(a, training), *beside(b, tagging)] for k, (a, b) in peers.items()),
            ["UDPipe 1", "", "", *beside(udpipe, tagging)],
            ["UDPipe 1, on words it was trained on", "", "", *beside(on_known, tagging)],
        ],
    )
    print(NOTES.format(tokens=count(sentences), batches=TIMED_BATCHES, part=len(tokens[part])))


if __name__ == "__main__":
    main()
