"""From labelled data to a classifier that is ready to train."""

import dataclasses
from pathlib import Path
from typing import Any

from recurra.apps.classify.config import NgramConfig, SequenceConfig, TreeConfig
from recurra.apps.classify.encoded_task import EncodedTask
from recurra.apps.classify.featuriser import SubwordFeaturiser, TreeFeaturiser
from recurra.apps.classify.network import EMBEDDING_SCALE, ClassifierNetwork, SequenceNetwork, TreeNetwork
from recurra.apps.classify.ngrams import MOST_WEIGHTS, choose_ngrams
from recurra.apps.classify.options import Options
from recurra.apps.classify.plan import is_few
from recurra.apps.classify.reading import EXAMPLES, check_labels, labels_in, read_examples, words_of
from recurra.apps.classify.sequence_task import SequenceTask
from recurra.apps.classify.student_task import StudentTask
from recurra.apps.classify.svm import ERROR_COST, ERROR_COST_WITH_RARE
from recurra.apps.classify.task import Material
from recurra.apps.classify.teachers import ExportedTeacher, Teacher, TrainedTeacher
from recurra.apps.classify.tree_task import TreeTask
from recurra.apps.classify.vocabulary import choose_vocabulary
from recurra.apps.data.corpus import kept_corpus
from recurra.apps.errors import UserError
from recurra.apps.formats import LabelledText
from recurra.apps.teaching import (
    MOST_TAUGHT_TEXTS,
    is_export,
    read_unlabelled,
    require_teacher,
    suggest_an_encoder,
    teacher_table,
)
from recurra.apps.text.encoders.encoder import Encoder
from recurra.apps.training.weights import snapshot
from recurra.apps.versions.continuing import (
    continued,
    earlier_run,
    model_shape,
    require_earlier_labels,
    warn_of_forgetting,
)
from recurra.apps.versions.encoders import describe_encoder, encoder_for

SAMPLE_TEXTS = 50_000
SAMPLE_BYTES = 40 * 2**20
EMBEDDING_WIDTH = 128
UNITS = 128
LONG_TEXT_UNITS = 64  # there, n-grams carry much of the load
LONG_TEXT_CHARACTERS = 500
DROPOUT = 0.3
ENCODED_DROPOUT = 0.4
STUDENT_NGRAM_WEIGHTS = 800_000  # keeps its export under 20 MB
STUDENT_NGRAM_OVERHEAD = 6  # an n-gram's hash and frequency take the room of this many weights
MOST_LESSON_VALUES = 20_000_000  # a teacher's probabilities, which are held in memory


def prepare(options: Options, format: int) -> SequenceTask | TreeTask | EncodedTask:
    run = earlier_run(options, ClassifierNetwork, pooling=options.pooling, multi_label=options.multi_label)
    earlier = run.model if run else None
    kept = kept_corpus(run.kept, EXAMPLES) if run else None
    if earlier:
        require_teacher(options, getattr(earlier.config, "teacher", None))
        options = dataclasses.replace(options, multi_label=earlier.config.multi_label)
    corpus = read_examples(options, format, earlier, kept)
    sample = corpus.train.sample(SAMPLE_TEXTS, max_bytes=SAMPLE_BYTES)
    if sample[0].tree:
        _check_tree_options(options)

    known = earlier.config.labels if earlier else []
    found = labels_in(corpus.train)
    if earlier and not kept:
        require_earlier_labels("classes", known, found)
        warn_of_forgetting()
    labels = [*known, *sorted(found - set(known))]
    check_labels(labels, options.multi_label)

    material = Material(corpus, sample, ERROR_COST_WITH_RARE if format == 1 else ERROR_COST)
    encoder = encoder_for(options, run)
    unlabelled = read_unlabelled(options, corpus, min(MOST_TAUGHT_TEXTS, MOST_LESSON_VALUES // len(labels)))
    teacher = _teacher(options, format, material, labels)
    network = _network(options, format, sample, unlabelled, labels, earlier, encoder)
    if kept and corpus.folds is not None:
        material = material._replace(untrained=_untrained_weights(network))

    if isinstance(network, TreeNetwork):
        return TreeTask(network, material)
    if encoder:
        return EncodedTask(network, material, encoder, is_new=earlier is None)
    if teacher:
        return StudentTask(network, material, teacher, unlabelled)
    if is_few(corpus.train):
        suggest_an_encoder()
    return SequenceTask(network, material)


def _check_tree_options(options: Options) -> None:
    if options.cell or options.layers or options.pooling or options.multi_label:
        raise UserError(
            "Trees train one Tree-LSTM: --cell, --layers, --pooling and --multi-label do not apply."
        )
    if options.encoder or options.teacher:
        raise UserError("--encoder and --teacher are for plain text, and this data has trees.")


def _teacher(options: Options, format: int, material: Material, labels: list[str]) -> Teacher | None:
    name = options.teacher
    if not name:
        return None
    if is_export(name):
        return ExportedTeacher(name, labels, options.multi_label)

    def task(for_teacher: Options) -> EncodedTask:
        encoder = Encoder(name, "--teacher")
        network = _network(for_teacher, format, material.sample, [], labels, None, encoder)
        return EncodedTask(network, material, encoder, is_new=True)

    return TrainedTeacher(options, task)


def _network(
    options: Options,
    format: int,
    sample: list[LabelledText],
    unlabelled: list[str],
    labels: list[str],
    earlier: ClassifierNetwork | None,
    encoder: Encoder | None,
) -> Any:
    """A new one or the `--from` one, with its n-grams chosen."""
    plain = TreeFeaturiser.plain if sample[0].tree else SubwordFeaturiser.plain
    most = MOST_WEIGHTS // len(labels)
    if options.teacher:
        most = STUDENT_NGRAM_WEIGHTS // (len(labels) + STUDENT_NGRAM_OVERHEAD)
    ngrams = choose_ngrams([example.text for example in sample] + unlabelled, most, plain, format == 1)
    taught = {"teacher": Path(options.teacher).name} if options.teacher else {}
    if earlier:
        # The n-gram model is fitted afresh, so its old weights only have to fit into the new ones.
        room = NgramConfig(
            max(earlier.config.ngrams.features, ngrams.config.features), ngrams.config.characters
        )
        network = continued(earlier, options, labels=labels, ngrams=room, **taught)
    else:
        fields = {"labels": labels, "multi_label": options.multi_label, "ngrams": ngrams.config} | taught
        network = _new_network(options, format, sample, unlabelled, encoder, fields)
    network.ngrams.fill(ngrams.keys, ngrams.idf)
    return network


def _new_network(
    options: Options,
    format: int,
    sample: list[LabelledText],
    unlabelled: list[str],
    encoder: Encoder | None,
    fields: dict[str, Any],
) -> ClassifierNetwork:
    """`fields` are those of its config that are settled."""
    texts = list(map(words_of, sample))
    table = None
    if encoder:
        fields |= {"subwords": None, "embedding_width": encoder.width, "encoder": describe_encoder(encoder)}
    else:
        subwords, table = choose_vocabulary(options, format, texts + unlabelled)
        fields["subwords"] = subwords.to_config()
        fields["embedding_width"] = EMBEDDING_WIDTH if table is None else table.shape[1]
    network: ClassifierNetwork
    if trees := [example.tree for example in sample if example.tree]:
        is_binary = all(len(children) <= 2 for tree in trees for children in tree.children)
        fields |= model_shape(options, units=160, layers=1, dropout=0.4) | {"cell": "tree-lstm"}
        network = TreeNetwork(TreeConfig(**fields, arity=2 if is_binary else None))
    else:
        units = LONG_TEXT_UNITS if sum(map(len, texts)) > LONG_TEXT_CHARACTERS * len(texts) else UNITS
        fields |= model_shape(options, units=units, layers=1, dropout=ENCODED_DROPOUT if encoder else DROPOUT)
        if name := teacher_table(options):
            fields["pretrained"] = Path(name).name
        network = SequenceNetwork(SequenceConfig(**fields, pooling=options.pooling or "max"))
    if table is not None:
        network.embedding.table.assign(EMBEDDING_SCALE * table)
    return network


def _untrained_weights(network: ClassifierNetwork) -> list[Any]:
    """The `--from` network has seen the examples that a fold holds out. Only a pretrained table is taken from it."""
    fresh = type(network)(network.config)
    if network.config.pretrained:
        fresh.embedding.table.assign(network.embedding.table)
    return snapshot(fresh.trainable_weights)
