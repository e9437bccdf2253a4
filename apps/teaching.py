"""What the apps share for `--teacher`: training one, the text that it labels, and how its student compares."""

import dataclasses
import logging
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recurra.apps.data.corpus import Corpus
from recurra.apps.data.split import identities
from recurra.apps.data.store import ExampleStore
from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, read_texts, reporting_skipped
from recurra.apps.pipeline import AppTask, train_and_publish
from recurra.apps.reports.sections import Table, as_text
from recurra.apps.serving.folders import GRAPH_FILE, list_versions
from recurra.apps.serving.load import Export
from recurra.apps.serving.measures import costs
from recurra.apps.training.devices import choose_strategy, count_workers
from recurra.apps.training.settings import EncoderSettings

TEACHER_FOLDER = Path("run/teacher")
TEACHER_TIME_SHARE = 1 / 3  # of `minutes`
# The student's options, which a teacher works out for itself.
STUDENT_OPTIONS = (
    "cell",
    "units",
    "layers",
    "dropout",
    "batch_size",
    "learning_rate",
    "epochs",
    "pretrained",
)
MOST_TAUGHT_TEXTS = 100_000
MOST_TAUGHT_BYTES = 20 * 2**20
COPIES = 10  # of each training text, where there is no unlabelled text
MOST_COPIES = 20_000
CHANGED_SHARE = 0.15  # of a copy's words
SPLICED_SHARE = 0.3  # of the copies

log = logging.getLogger("recurra")


def is_export(teacher: str | Path) -> bool:
    """Otherwise it names an encoder."""
    path = Path(teacher)
    return any((version / GRAPH_FILE).is_file() for version in (path, *list_versions(path).values()))


def teacher_table(options: EncoderSettings) -> str | Path | None:
    """The encoder whose input embeddings a student starts from, unless the user chose others."""
    if options.teacher and not options.pretrained and not is_export(options.teacher):
        return options.teacher
    return None


def require_teacher(options: EncoderSettings, earlier_teacher: str | None) -> None:
    if earlier_teacher and not options.teacher:
        raise UserError(
            f"The --from model learnt from {earlier_teacher}, and would forget that on the labels alone. "
            "Give --teacher again, and any --unlabelled text."
        )


def train_teacher[Options: EncoderSettings](
    app: str, options: Options, prepare: Callable[[Options, int], AppTask], **reset: Any
) -> Path:
    """Trains and exports a model on the encoder that `--teacher` names. `reset` are the app's own options for it."""
    if count_workers(choose_strategy()) > 1:
        raise UserError(
            "Several workers cannot train a teacher. Train one with --encoder, and give --teacher its folder."
        )
    out = Path(options.out or "", TEACHER_FOLDER)
    for version in list_versions(out).values():
        shutil.rmtree(version)
    reset |= dict.fromkeys([*STUDENT_OPTIONS, "teacher", "unlabelled", "start_from"])
    for_teacher = dataclasses.replace(
        options,
        **reset,
        out=out,
        encoder=options.teacher,
        minutes=options.minutes and TEACHER_TIME_SHARE * options.minutes,
    )
    log.info(f"Training the teacher, in {out}.")
    version, _ = train_and_publish(app, for_teacher, prepare)
    return version


def read_unlabelled(options: EncoderSettings, corpus: Corpus, most: int = MOST_TAUGHT_TEXTS) -> list[str]:
    """A bounded sample of `--unlabelled`, each text once, and without any that the labelled or dev data has."""
    if options.unlabelled is None:
        return []
    source = options.unlabelled
    choices = Choices(corpus.reading)
    rows = reporting_skipped(
        lambda s: read_texts(source, encoding=options.encoding, skipped=s, choices=choices)
    )
    texts = ExampleStore(text for text in rows if text.strip())
    ids = identities(texts, str)
    is_wanted = np.zeros(len(texts), bool)
    is_wanted[np.unique(ids, return_index=True)[1]] = True
    for labelled in (corpus.train, corpus.dev):
        is_wanted &= ~np.isin(ids, identities(labelled, corpus.kind.text))
    if not is_wanted.any():
        raise UserError("--unlabelled has no text that the labelled data lacks.")
    chosen = texts.where(is_wanted).sample(most, max_bytes=MOST_TAUGHT_BYTES)
    log.info(
        f"Teaching {len(chosen):,} of the {len(texts):,} unlabelled texts. "
        f"{np.sum(~is_wanted):,} are repeats, or are in the labelled or dev data."
    )
    return chosen


def perturbed(sentences: Sequence[Sequence[str]], groups: np.ndarray) -> Iterable[tuple[int, list[str]]]:
    """Changed copies of lists of words, each with its original's index. They borrow words only within a group."""
    rng = np.random.default_rng(0)
    members = {group: np.flatnonzero(groups == group) for group in set(groups.tolist())}
    originals = np.resize(rng.permutation(len(sentences)), min(COPIES * len(sentences), MOST_COPIES))
    for index in originals.tolist():
        other = sentences[int(rng.choice(members[groups[index]]))]
        if words := _changed(list(sentences[index]), other, rng):
            yield index, words


def _changed(words: list[str], other: Sequence[str], rng: np.random.Generator) -> list[str]:
    """The start of one text and the end of the other, or the first with a few words dropped or swapped."""
    if not (words and other):
        return []
    if rng.random() < SPLICED_SHARE:
        return [*words[: rng.integers(len(words)) + 1], *other[int(rng.integers(len(other))) :]]
    for place in rng.choice(len(words), max(rng.binomial(len(words), CHANGED_SHARE), 1), replace=False):
        words[place] = other[int(rng.integers(len(other)))] if rng.integers(2) else ""
    return [word for word in words if word]


def side_by_side(figure: str, teacher: tuple[float, Export], student: tuple[float, Export]) -> Table:
    """From each one's score on the same dev examples, and its export. It is logged too."""
    both = {"teacher": teacher, "student": student}
    rows = {name: {f"dev {figure}": score} | costs(export) for name, (score, export) in both.items()}
    table = Table.of("The teacher and its student", "", rows)
    for row in (table.columns, *table.rows):
        log.info("".join(f"{as_text(value):<15}" for value in row).rstrip())
    return table


def suggest_an_encoder() -> None:
    log.info(
        "With so few labels, --encoder sentence-transformers/all-MiniLM-L6-v2 is usually much more accurate, "
        "and --teacher with that name and --unlabelled FILE keeps the model small."
    )
