"""Training a classifier: batches, loss, the n-gram model, the export and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.classify.calibration import fit_mix
from recurra.apps.classify.scores import Scores, answer
from recurra.apps.formats import LabelledText
from recurra.apps.modelling.batching import SubwordDropout
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.training.pipeline import CHECKED_EXAMPLES, expect_same, text_endpoint
from recurra.apps.training.report import Heatmap, Table
from recurra.apps.training.store import ExampleStore
from recurra.apps.training.task import Recipe
from recurra.layers.typing import Tensor

MOST_SCORED = 5000
WINDOW = 4096  # training reads a random window of a longer text; evaluation and exports read all of it
SUBWORD_DROPOUT = 0.1
TOKEN_DROPOUT = 0.1
SMOOTHING = 0.1


@dataclass
class Corpus:
    """`for_ngrams` is a bounded sample of `train`. If dev was `held_out`, the n-gram model ends up with it."""

    train: ExampleStore
    dev: ExampleStore
    for_ngrams: list[LabelledText]
    held_out: bool


class ClassifyTask:
    """A subclass says how examples are encoded and batched, and what the loss is."""

    higher_is_better = True
    batch_signature: Sequence[tf.TensorSpec]
    train: ExampleStore
    recipe: Recipe

    def __init__(self, model: Any, corpus: Corpus) -> None:
        self.model, self.corpus, self.dev = model, corpus, corpus.dev
        self.label_ids = {label: i for i, label in enumerate(model.config["labels"])}
        self.multi_label = model.config["multi_label"]
        self.scored = corpus.dev.sample(MOST_SCORED)
        self._scores = tf.function(
            lambda text: (
                model.recurrent_scores(text, model.plain(text)),
                model.ngrams(model.plain(text).text),
            ),
            input_signature=[tf.TensorSpec([None], tf.string)],
            autograph=False,
        )

    def targets(self, labels: Sequence[Sequence[str]]) -> np.ndarray:
        targets = np.zeros((len(labels), len(self.label_ids)), bool)
        for row, names in zip(targets, labels, strict=True):
            row[[self.label_ids[name] for name in names if name in self.label_ids]] = True
        return targets

    def dev_scores(self, count: int = MOST_SCORED) -> np.ndarray:
        """[2, texts, classes]: the recurrent model's and the n-gram model's."""
        texts = [example.text for example in self.scored[:count]]
        scores = np.empty((2, len(texts), len(self.label_ids)), "float32")
        for rows in group_by_length([len(text) for text in texts]):
            scores[:, rows] = self._scores(tf.constant([texts[row] for row in rows]))
        return scores

    def score(self) -> dict[str, float]:
        logits, targets = self.dev_scores()[0], self.targets([e.labels for e in self.scored])
        if self.multi_label:
            return {
                "recurrent_f1": 2
                * (targets & (logits > 0)).sum()
                / max(targets.sum() + (logits > 0).sum(), 1)
            }
        return {"recurrent_accuracy": targets[np.arange(len(logits)), logits.argmax(axis=1)].mean()}

    def finish(self) -> None:
        ngrams, known = self.model.ngrams, len(self.corpus.for_ngrams)
        examples = self.corpus.for_ngrams + self.scored
        matrix = ngrams.matrix([e.text for e in examples], self.model.plain)
        targets = self.targets([e.labels for e in examples])
        ngrams.fit(matrix[:known], targets[:known])
        scores = self.dev_scores()
        self.model.mix.assign(fit_mix(scores[0], scores[1], targets[known:], self.multi_label))
        # These figures are taken now, while the n-gram model has not seen the dev set.
        self.dev_answers = Scores()
        probabilities = self.model.probabilities(*scores).numpy()
        for example, row in zip(self.scored, probabilities.tolist(), strict=True):
            self.dev_answers.add(
                example, answer(dict(zip(self.label_ids, row, strict=True)), self.multi_label)
            )
        if self.corpus.held_out:
            ngrams.fit(matrix, targets)

    def endpoints(self) -> dict[str, Endpoint]:
        return {"serving_default": text_endpoint(self.model.call)}

    def metadata(self) -> dict[str, Any]:
        config = {name: self.model.config[name] for name in ("labels", "multi_label", "embedding_width")}
        return config | {"vocabulary_size": len(self.model.subwords)}

    def review(self, export: Export) -> tuple[dict[str, float], Sequence[Any]]:
        texts = [example.text for example in self.scored[:CHECKED_EXAMPLES]]
        trained = self.model.probabilities(*self.dev_scores(CHECKED_EXAMPLES))
        for count in (1, len(texts)):  # one text alone takes another branch of the graph
            exported = export.run("serving_default", text=texts[:count])["probabilities"]
            expect_same("probabilities", exported, trained[:count])

        scores = self.dev_answers
        by_class = scores.tally.by_class()
        sections: list[Any] = [
            Table.of("Classes", "class", by_class),
            Table(
                "Most confident mistakes",
                ["score", "text", "true", "predicted"],
                [(score, shortened(text), *labels) for score, text, *labels in sorted(scores.mistakes)[::-1]],
            ),
        ]
        if not self.multi_label:
            pairs = {(true, predicted): count for ((true,), (predicted,)), count in scores.pairs.items()}
            sections.insert(0, Heatmap.of_confusions(pairs))
        return scores.summary(), sections


class SequenceTask(ClassifyTask):
    def __init__(self, model: Any, corpus: Corpus) -> None:
        super().__init__(model, corpus)
        pretrained = model.config["pretrained"]
        self.train = corpus.train.map(
            lambda chunk: zip(
                model.subwords.encode_all(e.text for e in chunk), (e.labels for e in chunk), strict=True
            ),
            size=lambda example: min(len(example[0]), WINDOW),
        )
        self.respell = SubwordDropout(model.subwords, 0 if pretrained else SUBWORD_DROPOUT)
        ids = lengths = tf.TensorSpec([None], tf.int32)
        self.batch_signature = [ids, lengths, tf.TensorSpec([None, len(self.label_ids)])]
        tokens = max(int(self.train.sizes.sum()), 1)
        rows = int(np.clip(len(self.train) // 100, 8, 64 if tokens < 100 * len(self.train) else 32))
        self.recipe = Recipe(
            epochs=int(np.clip(round(4500 / tokens**0.5), 3, 20)),
            learning_rate=5e-3 if pretrained or tokens > 1_000_000 else 1e-2,
            batch_tokens=max(rows * tokens // len(self.train), 1),
            rate_factors={"embedding": 0.1 if pretrained else 2.0},
            averaging=0.3,
            scorings=4,
            export_seconds=6 + tokens / 400_000,
        )

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        rows = [
            ids[(start := rng.integers(max(len(ids) - WINDOW, 0) + 1)) : start + WINDOW]
            for ids, _ in examples
        ]
        ids, lengths = self.respell(rows, rng)
        ids *= rng.random(ids.shape) >= TOKEN_DROPOUT
        return ids, lengths, self.targets([labels for _, labels in examples]).astype("float32")

    def loss(self, ids: Tensor, lengths: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model.logits(ids, lengths, training=True)
        if self.multi_label:
            losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
        else:
            losses = -((1 - SMOOTHING) * targets + SMOOTHING / len(self.label_ids)) * tf.nn.log_softmax(
                logits
            )
        return tf.reduce_sum(losses), tf.size(lengths)


def shortened(text: str) -> str:
    return text if len(text) <= 300 else text[:300] + "…"
