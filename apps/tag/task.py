"""Training a tagger and its segmenter together: batches, loss, the export and the report."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from recurra.apps.data.collating import rounded_batch
from recurra.apps.data.corpus import Corpus
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.tag_schemes import OUTSIDE, parse_tag
from recurra.apps.pipeline import Review
from recurra.apps.reports.sections import Heatmap, Section, Table
from recurra.apps.serving.endpoints import CHECKED_EXAMPLES, TEXTS, expect_same, text_endpoint
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.limits import EXPORT_TAGGED_BYTES
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.tag.config import Metadata
from recurra.apps.tag.letters import letters_of
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.predictor import Tagger, joined_by_tabs
from recurra.apps.tag.scores import Scores, scheme_of
from recurra.apps.tag.signatures import Signatures
from recurra.apps.tag.streaming import step_endpoints
from recurra.apps.tag.typography import as_typed
from recurra.apps.tag.words import Words
from recurra.apps.text.cutting import PART_BYTES
from recurra.apps.text.encoders.encoder import Encoder
from recurra.apps.training.task import EpochRule, Recipe
from recurra.apps.versions.standing import accuracy_standing
from recurra.layers.flat import mask_of, spread
from recurra.layers.typing import Tensor

MOST_SCORED = 2000
MOST_SHOWN_MISTAKES = 25
LETTERS_A_TOKEN = 2  # the segmenter trains on this much of a batch: where words are longer, it needs less
SMOOTHING = 0.05
OUTSIDE_OFFSETS = (0, -1, -2, -3, -4)
OFFSET_COST = 0.003  # in span F1: each step must earn its place on dev
EPOCHS = EpochRule(effort=5000, least=3, most=18)
PRETRAINED_EPOCHS = EPOCHS._replace(effort=3000)
BATCH_A_ROOT_TOKEN = 2  # a batch grows with the square root of the corpus

COUNTS = tf.TensorSpec([None], tf.int32)


class Batch(NamedTuple):
    """Numbers alone, so that a GPU can run the whole step."""

    words: Words
    lengths: Tensor
    tags: Tensor
    letter_features: Tensor
    letter_counts: Tensor
    opens: Tensor  # for each letter, 1 if a word starts there


class TagTask:
    higher_is_better = True
    rehearsals = ()
    tolerance = 1e-3  # between the export's scores and the network's

    def __init__(
        self,
        network: TagNetwork,
        corpus: Corpus,
        train: ExampleStore | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        """`train` stands in for the corpus's own training sentences."""
        self.model = network
        self.config = network.config
        self.corpus = corpus
        self.train = train or corpus.train
        self.dev = corpus.scored_dev
        self.left_out = corpus.left_out
        self.scheme = scheme_of(self.config.tags, self.config.spans)
        self.tag_ids = {tag: i for i, tag in enumerate(self.config.tags)}
        self.scored: list[TaggedSentence] = corpus.dev.sample(MOST_SCORED)
        self._signatures_for = functools.partial(Signatures, encoder=encoder)
        self.signatures = self._signatures_for(network)
        self._best_tags = tf.function(
            self.signatures.best_tags, input_signature=[TEXTS, COUNTS], autograph=False
        )
        self._batch_of = tf.function(self._numbered, autograph=False).get_concrete_function(
            TEXTS, COUNTS, COUNTS, TEXTS, tf.TensorSpec([None, None], tf.float32)
        )
        self._batch_form = self._batch_of.structured_outputs
        self.batch_signature = list(map(tf.TensorSpec.from_tensor, tf.nest.flatten(self._batch_form)))
        tokens = int(self.train.sizes.sum())
        self.recipe = Recipe(
            epochs=(PRETRAINED_EPOCHS if self.config.pretrained else EPOCHS).for_size(tokens),
            learning_rate=5e-3,
            batch_tokens=rounded_batch(BATCH_A_ROOT_TOKEN * tokens**0.5),
            rate_factors={"embedding": 2.0},
            averaging=0.4,
            scorings=4,
            export_seconds=10,
        )

    def collate(self, examples: list[TaggedSentence], rng: np.random.Generator) -> tuple[Tensor, ...]:
        tokens, lengths = flat_tokens(examples)
        tags = np.array([self.tag_ids[tag] for example in examples for tag in example.tags], np.int32)
        share = LETTERS_A_TOKEN * len(tokens) / sum(len(example.text) for example in examples)
        chosen = rng.permutation(len(examples))[: int(np.ceil(share * len(examples)))]
        texts, starts = zip(*(as_typed(examples[i], rng) for i in chosen), strict=True)
        opens = np.zeros((len(texts), max(map(len, texts)) + 1), "float32")
        for row, places in zip(opens, starts, strict=True):
            row[places] = 1
        return tuple(tf.nest.flatten(self._batch_of(tokens, lengths, tags, np.array(texts, object), opens)))

    def _numbered(self, tokens: Tensor, lengths: Tensor, tags: Tensor, texts: Tensor, opens: Tensor) -> Batch:
        featuriser = self.signatures.featuriser
        with tf.device("CPU"):
            letters = letters_of(texts)
            opens = tf.gather_nd(opens, tf.stack([letters.rows, letters.start], axis=1))
            return Batch(
                featuriser.words(tokens), lengths, tags, featuriser.letters(letters), letters.counts, opens
            )

    def loss(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        return self.loss_of(tensors)

    def loss_of(self, tensors: Sequence[Tensor], context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        batch = tf.nest.pack_sequence_as(self._batch_form, tensors)
        tagging = self._tagging_losses(
            self.model.call(batch.words, batch.lengths, context, training=True), batch
        )
        logits = self.model.segmenter(batch.letter_features, batch.letter_counts, training=True)
        splitting = tf.nn.sigmoid_cross_entropy_with_logits(batch.opens, logits)
        return tf.reduce_sum(tagging) + tf.reduce_sum(splitting), tf.size(batch.tags)

    def _tagging_losses(self, scores: Tensor, batch: Batch) -> Tensor:
        if self.model.crf is not None:
            mask = mask_of(batch.lengths)
            return -self.model.crf.log_likelihood(spread(scores, mask), spread(batch.tags, mask), mask)
        count = len(self.tag_ids)
        targets = (1 - SMOOTHING) * tf.one_hot(batch.tags, count) + SMOOTHING / count
        return -targets * tf.nn.log_softmax(scores)

    def best_for(self, rows: list[int]) -> tuple[Tensor, Tensor]:
        """For some of the dev sentences, the flat ids of their tags and the probability of each."""
        return self._best_tags(*flat_tokens([self.scored[row] for row in rows]))

    def dev_scores(self, seen_words: Iterable[str] = ()) -> Scores:
        scores = Scores(seen_words, self.scheme)
        tags = np.array(self.config.tags, object)
        for rows in group_by_length([len(sentence.text) for sentence in self.scored]):
            sentences = [self.scored[row] for row in rows]
            ends = np.cumsum([len(sentence.tokens) for sentence in sentences])
            best = tags[self.best_for(rows)[0].numpy()]
            for sentence, predicted in zip(sentences, np.split(best, ends[:-1]), strict=True):
                scores.add(sentence, predicted.tolist())
        return scores

    def score(self) -> dict[str, float]:
        figures = self.dev_scores().summary()
        return {name: value for name, value in figures.items() if name in ("span_f1", "accuracy")}

    def finish(self) -> None:
        """Moves the score of "O" to where dev's span F1 is best. New text has more unseen names than train."""
        if not self.config.spans:
            return
        bias = self.model.output_layer.bias
        trained = bias.numpy()
        outside = np.array([parse_tag(tag) == (OUTSIDE, "") for tag in self.config.tags])

        def f1_at(offset: float) -> float:
            bias.assign(trained + offset * outside)
            return self.score()["span_f1"] + OFFSET_COST * offset

        bias.assign(trained + max(OUTSIDE_OFFSETS, key=f1_at) * outside)

    def endpoints(self) -> dict[str, Endpoint]:
        signatures = self._signatures_for(self.model.for_export())
        return {
            "serving_default": text_endpoint(signatures.tag_raw),
            "pretokenized": text_endpoint(signatures.tag_pretokenized, separator="\t"),
        } | (step_endpoints(signatures) if self.config.one_way else {})

    def metadata(self) -> dict[str, Any]:
        config = self.config
        own = Metadata(config.tags, config.column, config.spans, config.words, config.feature_ids)
        return own.to_dict() | {"reading": self.corpus.reading, "most_text_bytes": EXPORT_TAGGED_BYTES}

    def measure(self, export: Export) -> dict[str, float]:
        return Tagger.of(export).score(self.scored).summary()

    def keep(self, folder: Path) -> None:
        self.corpus.keep(folder)

    def final_scores(self, export: Export) -> Scores:
        return Tagger.of(export).score(self.scored)

    def review(self, export: Export) -> Review:
        sizes = (len(sentence.text.encode(errors="replace")) for sentence in self.scored)
        whole = [row for row, size in enumerate(sizes) if size < PART_BYTES // 2]
        for rows in filter(None, (whole[:1], whole[:CHECKED_EXAMPLES])):  # two branches of the graph
            answer = export.run(
                "pretokenized", text=[joined_by_tabs(self.scored[row].tokens) for row in rows]
            )
            _, trained = self.best_for(rows)
            expect_same("scores", answer["scores"][answer["tags"] != b""], trained, self.tolerance)

        scores = self.final_scores(export)
        mistakes = [(*row, count) for row, count in scores.mistakes.most_common(MOST_SHOWN_MISTAKES)]
        sections: list[Section] = [
            Heatmap.of_confusions(scores.pairs),
            Table.of("Tags", "tag", scores.tags.by_class()),
            Table("Commonest mistakes", ["word", "true", "predicted", "times"], mistakes),
        ]
        return Review(scores.summary(), sections, accuracy_standing(scores.pairs, "always the commonest tag"))


def flat_tokens(sentences: Sequence[TaggedSentence]) -> tuple[np.ndarray, np.ndarray]:
    tokens = np.array([token for sentence in sentences for token in sentence.tokens], object)
    return tokens, np.array([len(sentence.tokens) for sentence in sentences], np.int32)
