"""Training and decoding speed of `recurra translate` on Multi30k en->de, against a PyTorch recipe.

python benchmarks/translate_speed.py --model DIR        (an export trained on it with default settings)

Needs torch. Decoding is timed on the test set, from strings in memory to strings.
"""

import argparse
import functools
import io
import itertools
import random
import time
from pathlib import Path

import sentencepiece
from harness import DATA, in_own_process, median_seconds, print_table

from recurra.apps.formats import read_pairs

VOCABULARY, EPOCHS, BATCH_TOKENS = 6000, 10, 1000
TIMED_BATCHES = 16
DECODING_BATCH_TOKENS = (1000, 2000, 4000)  # of the source
NOTES = f"""\
Recurra: the export's own run, whose seconds include compiling and scoring on dev.
PyTorch: {TIMED_BATCHES} ready-made batches across all lengths, after warm-up. Its seconds are an estimate:
{EPOCHS} epochs at that rate. It decodes untrained and would never stop, so each length-sorted batch gets
exactly the steps that its longest reference needs, at the quickest of three batch sizes."""


def recurra_rates(path, sources):
    from recurra.apps import translate

    model = translate.load(path)
    seconds = [median_seconds(functools.partial(model.predict, sources, greedy=g), 2) for g in (True, False)]
    return model.export.metadata["training"], *(len(sources) / each for each in seconds)


class Peer:
    """The PyTorch recipe's joint BPE vocabulary, batches and decoding."""

    def __init__(self, train):
        import torch_peers

        self.peers, proto = torch_peers, io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=itertools.chain(*train),
            model_writer=proto,
            model_type="bpe",
            vocab_size=VOCABULARY,
            character_coverage=1.0,
            pad_id=torch_peers.PADDING,
            unk_id=torch_peers.UNKNOWN,
            bos_id=torch_peers.START,
            eos_id=torch_peers.END,
        )
        self.pieces = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
        self.sources, self.targets = map(self.encode, zip(*train, strict=True))

    def encode(self, texts):
        return self.pieces.encode(list(texts), add_eos=True)

    def epoch(self):
        """Batches of indices, by target length and then source length, with ties broken at random."""
        ties = [len(source) + random.random() for source in self.sources]
        return self.peers.length_batches(list(map(len, self.targets)), BATCH_TOKENS, ties)

    def batch(self, indices):
        source, target = (
            self.peers.padded([side[i] for i in indices]) for side in (self.sources, self.targets)
        )
        return *source, target[0]

    def translate(self, model, texts, limits, batch_tokens):
        """Each batch runs for as many steps as the largest of its `limits`."""
        sources, translations = self.encode(texts), [None] * len(texts)
        for indices in self.peers.length_batches(list(map(len, sources)), batch_tokens):
            steps = max(limits[i] for i in indices)
            rows = model.eval().greedy(*self.peers.padded([sources[i] for i in indices]), steps)
            for i, row in zip(indices, rows, strict=True):
                translations[i] = self.pieces.decode(list(itertools.takewhile(self.peers.END.__ne__, row)))
        return translations


def torch_rates(train, sources, references):
    """The quickest layout, and its pairs a second in training and sentences a second in decoding."""
    import torch_peers as peers

    random.seed(0)
    peer = Peer(train)
    chosen = peers.spread(peer.epoch(), TIMED_BATCHES)
    batches = list(map(peer.batch, chosen))
    models = {layout: peers.Translator(VOCABULARY, layout) for layout in peers.LAYOUTS}
    seconds = {layout: peers.training_seconds(model, batches) for layout, model in models.items()}
    layout, limits = min(seconds, key=seconds.get), list(map(len, peer.encode(references)))
    decoding = min(
        median_seconds(functools.partial(peer.translate, models[layout], sources, limits, tokens))
        for tokens in DECODING_BATCH_TOKENS
    )
    return layout, sum(map(len, chosen)) / seconds[layout], len(sources) / decoding


def torch_full_run(train, sources, references, layout):
    """The seconds of the whole recipe's training, and its greedy BLEU."""
    import sacrebleu
    import torch
    import torch_peers as peers

    random.seed(0)
    peer, model = Peer(train), peers.Translator(VOCABULARY, layout)
    trainer, start = peers.Trainer(model), time.perf_counter()
    epochs = (peer.epoch() for _ in range(EPOCHS))
    steps = [indices for epoch in epochs for indices in random.sample(epoch, len(epoch))]
    schedule = torch.optim.lr_scheduler.OneCycleLR(trainer.adamw, 3e-3, total_steps=len(steps))
    for indices in steps:
        trainer.step(peer.batch(indices))
        schedule.step()
    seconds = time.perf_counter() - start
    limits = [2 * len(ids) + 10 for ids in peer.encode(sources)]
    translations = peer.translate(model, sources, limits, max(DECODING_BATCH_TOKENS))
    return seconds, sacrebleu.corpus_bleu(translations, [references]).score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument(
        "--full", action="store_true", help="also train the PyTorch recipe in full, and score it"
    )
    arguments = parser.parse_args()
    train, test = (
        list(read_pairs(*(arguments.data / "multi30k" / f"{split}.{side}" for side in ("en", "de"))))
        for split in ("train", "test")
    )
    sources, references = zip(*test, strict=True)

    training, greedy, beam = in_own_process(recurra_rates, arguments.model, sources)
    layout, pairs, decoding = in_own_process(torch_rates, train, sources, references)
    ours, estimate = training["examples_per_second"], EPOCHS * len(train) / pairs
    seconds = training["seconds"]
    rows = [
        ("training, pairs/s", ours, pairs, ours / pairs),
        ("training, seconds (PyTorch's: an estimate)", seconds, estimate, estimate / seconds),
        ("greedy, sentences/s", greedy, decoding, greedy / decoding),
        ("beam against PyTorch's greedy, sentences/s", beam, decoding, beam / decoding),
    ]
    print_table(
        ["", "Recurra", f"PyTorch ({layout})", "Recurra's speed-up"],
        [[name, f"{a:,.0f}", f"{b:,.0f}", f"{ratio:.2f}x"] for name, a, b, ratio in rows],
    )
    print(NOTES)
    if arguments.full:
        seconds, bleu = in_own_process(torch_full_run, train, sources, references, layout)
        print(f"\nPyTorch, trained for {EPOCHS} epochs: {seconds:,.0f} s, greedy test BLEU {bleu:.1f}.")


if __name__ == "__main__":
    main()
