"""Training a tagger and its segmenter together: batches, loss, the export and the report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.tag_schemes import OUTSIDE, parse_tag
from recurra.apps.modelling.batching import rounded_batch
from recurra.apps.modelling.sequences import mask_of
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.limits import EXPORT_TAGGED_BYTES
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.tag.model import TagModel
from recurra.apps.tag.predictor import Tagger, joined_by_tabs
from recurra.apps.tag.scores import Scores, scheme_of
from recurra.apps.tag.segmenter import letters_of
from recurra.apps.tag.streaming import step_endpoints
from recurra.apps.tag.typography import as_typed
from recurra.apps.tag.words import WordIds
from recurra.apps.text.cutting import PART_BYTES
from recurra.apps.training.charts import Heatmap, Table
from recurra.apps.training.corpus import Corpus
from recurra.apps.training.exports import CHECKED_EXAMPLES, expect_same, text_endpoint
from recurra.apps.training.pipeline import Review
from recurra.apps.training.standing import accuracy_standing
from recurra.apps.training.task import Recipe
from recurra.layers.engine.flat import spread
from recurra.layers.typing import Tensor

MOST_SCORED = 2000
LETTERS_A_TOKEN = 2  # the segmenter trains on this much of a batch: where words are longer, it needs less
SMOOTHING = 0.05
OUTSIDE_OFFSETS, OFFSET_COST = (0, -1, -2, -3, -4), 0.003  # each step must earn its place on dev


TEXTS, COUNTS = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)


class Batch(NamedTuple):
    """Numbers alone, so that a GPU can run the whole step."""

    word_features: Tensor
    pieces: Tensor
    owners: Tensor
    which: Tensor  # for each token, its row in `word_features`
    lengths: Tensor
    tags: Tensor
    letter_features: Tensor
    letter_counts: Tensor
    opens: Tensor  # for each letter, 1 if a word starts there


class TagTask:
    higher_is_better = True

    def __init__(self, model: TagModel, corpus: Corpus) -> None:
        self.model, self.corpus = model, corpus
        self.train, self.dev, self.keep = corpus.train, corpus.scored_dev, corpus.keep
        self.left_out = corpus.left_out
        self.scheme = scheme_of(model.config["tags"], model.config["spans"])
        self.tag_ids = {tag: i for i, tag in enumerate(model.config["tags"])}
        self.scored: list[TaggedSentence] = corpus.dev.sample(MOST_SCORED)
        self._best_tags = tf.function(model.best_tags, input_signature=[TEXTS, COUNTS], autograph=False)
        self._batch_of = tf.function(self._numbered, autograph=False).get_concrete_function(
            TEXTS, COUNTS, COUNTS, TEXTS, tf.TensorSpec([None, None], tf.float32)
        )
        self.batch_signature = [tf.TensorSpec.from_tensor(x) for x in self._batch_of.structured_outputs]
        tokens = int(self.train.sizes.sum())
        self.recipe = Recipe(
            epochs=int(np.clip(round((3000 if model.config["pretrained"] else 5000) / tokens**0.5), 3, 18)),
            learning_rate=5e-3,
            batch_tokens=rounded_batch(2 * tokens**0.5),
            rate_factors={"embedding": 2.0},
            averaging=0.4,
            scorings=4,
            export_seconds=10,
        )

    def collate(self, examples: list[TaggedSentence], rng: np.random.Generator) -> Batch:
        tokens, lengths = _flat(examples)
        tags = np.array([self.tag_ids[tag] for e in examples for tag in e.tags], np.int32)
        share = LETTERS_A_TOKEN * len(tokens) / sum(len(e.text) for e in examples)
        chosen = rng.permutation(len(examples))[: int(np.ceil(share * len(examples)))]
        texts, starts = zip(*(as_typed(examples[i], rng) for i in chosen), strict=True)
        opens = np.zeros((len(texts), max(map(len, texts)) + 1), "float32")
        for row, places in zip(opens, starts, strict=True):
            row[places] = 1
        return self._batch_of(tokens, lengths, tags, np.array(texts, object), opens)

    def _numbered(self, tokens: Tensor, lengths: Tensor, tags: Tensor, texts: Tensor, opens: Tensor) -> Batch:
        with tf.device("CPU"):
            words, which = self.model.numbered(tokens)
            letters = letters_of(texts)
            letter_features = self.model.segmenter.features.ids(letters.features)
            opens = tf.gather_nd(opens, tf.stack([letters.rows, letters.start], axis=1))
            return Batch(*words, which, lengths, tags, letter_features, letters.counts, opens)

    def loss(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        batch = Batch(*tensors)
        words = WordIds(batch.word_features, batch.pieces, batch.owners)
        lengths, tags = batch.lengths, batch.tags
        emissions = self.model.emissions(words, batch.which, lengths, training=True)
        if self.model.crf is not None:
            mask = mask_of(lengths)
            losses = -self.model.crf.log_likelihood(spread(emissions, mask), spread(tags, mask), mask)
        else:
            targets = (1 - SMOOTHING) * tf.one_hot(tags, len(self.tag_ids)) + SMOOTHING / len(self.tag_ids)
            losses = -targets * tf.nn.log_softmax(emissions)
        logits = self.model.segmenter.logits(batch.letter_features, batch.letter_counts, training=True)
        splitting = tf.nn.sigmoid_cross_entropy_with_logits(batch.opens, logits)
        return tf.reduce_sum(losses) + tf.reduce_sum(splitting), tf.size(tags)

    def score(self) -> dict[str, float]:
        scores, tags = Scores((), self.scheme), np.array(self.model.config["tags"], object)
        for rows in group_by_length([len(sentence.text) for sentence in self.scored]):
            sentences = [self.scored[row] for row in rows]
            tokens, lengths = _flat(sentences)
            best = tags[self._best_tags(tokens, lengths)[0].numpy()]
            for sentence, predicted in zip(sentences, np.split(best, np.cumsum(lengths)[:-1]), strict=True):
                scores.add(sentence, predicted.tolist())
        return {name: value for name, value in scores.summary().items() if name in ("span_f1", "accuracy")}

    def finish(self) -> None:
        """Moves the score of "O" to where dev's span F1 is best. New text has more unseen names than train."""
        if not self.model.config["spans"]:
            return
        bias = self.model.output_layer.bias
        trained = bias.numpy()
        outside = np.array([parse_tag(tag) == (OUTSIDE, "") for tag in self.model.config["tags"]])

        def f1_at(offset: float) -> float:
            bias.assign(trained + offset * outside)
            return self.score()["span_f1"] + OFFSET_COST * offset

        bias.assign(trained + max(OUTSIDE_OFFSETS, key=f1_at) * outside)

    def endpoints(self) -> dict[str, Endpoint]:
        return {
            "serving_default": text_endpoint(self.model.call),
            "pretokenized": text_endpoint(self.model.pretokenized, separator="\t"),
        } | (step_endpoints(self.model) if self.model.config["one_way"] else {})

    def metadata(self) -> dict[str, Any]:
        config = {
            name: self.model.config[name] for name in ("tags", "column", "spans", "words", "feature_ids")
        }
        return config | {"reading": self.corpus.reading, "most_text_bytes": EXPORT_TAGGED_BYTES}

    def measure(self, export: Export) -> dict[str, float]:
        return Tagger.of(export).score(self.scored).summary()

    def review(self, export: Export) -> Review:
        whole = [s for s in self.scored if len(s.text.encode(errors="replace")) < PART_BYTES // 2]
        for sentences in filter(None, (whole[:1], whole[:CHECKED_EXAMPLES])):  # two branches of the graph
            texts = [joined_by_tabs(sentence.tokens) for sentence in sentences]
            answer, trained = export.run("pretokenized", text=texts), self._best_tags(*_flat(sentences))[1]
            expect_same("scores", answer["scores"][answer["tags"] != b""], trained)

        scores = Tagger.of(export).score(self.scored)
        mistakes = [(*row, count) for row, count in scores.mistakes.most_common(25)]
        sections = [
            Heatmap.of_confusions(scores.pairs),
            Table.of("Tags", "tag", scores.tags.by_class()),
            Table("Commonest mistakes", ["word", "true", "predicted", "times"], mistakes),
        ]
        return Review(scores.summary(), sections, accuracy_standing(scores.pairs, "always the commonest tag"))


def _flat(sentences: Sequence[TaggedSentence]) -> tuple[np.ndarray, np.ndarray]:
    tokens = np.array([token for sentence in sentences for token in sentence.tokens], object)
    return tokens, np.array([len(sentence.tokens) for sentence in sentences], np.int32)
