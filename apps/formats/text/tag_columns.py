"""Which columns of a tagged file hold the tokens and the tags, and which show where sentences start."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, pairwise

from recurra.apps.errors import UserError
from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.table import Cell, Table, as_text
from recurra.apps.formats.text.conllu import UNIVERSAL_TAGS
from recurra.apps.formats.text.tag_schemes import OUTSIDE, marks_spans, parse_tag

DEFAULT_COLUMN = "upos"
TOKEN_NAMES = ("tokens", "words", "token", "word", "form")
TAG_NAMES = ("tags", "tag", "labels", "label")
TASK_NAMES = ("upos", "pos", "pos_tags", "ner", "ner_tags")

_SENTENCE_NAME = re.compile(r"(sentence|sent|seq|sequence)_?(id|idx|index|no|num|number|nr|#)?|sid")
_PENN_TAG = re.compile(r"NNP?S?|VB[DGNPZ]?|JJ[RS]?|RB[RS]?|PRP\$?|W(DT|P\$?|RB)|DT|IN|C[CD]|TO|MD|POS|RP")
_LEAST_SHARE_FAMILIAR = 0.7
_LEAST_SHARE_NUMBERED = 0.9
_LEAST_RUN_OF_AN_ID = 3
_TIMES_MORE_TOKENS_THAN_TAGS = 3
LONGEST_COUNTER = 9  # digits


def find_columns(table: Table, column: str, choices: Choices) -> tuple[int, int]:
    """The tokens' column and the tags'."""
    # With two columns and no names, a name such as the model's own can only mean the one with the tags.
    is_unnamed_pair = len(table.names) == 2 and not table.has_header and not column.isdecimal()
    wanted = None if column == DEFAULT_COLUMN or is_unnamed_pair else column
    tags = choices.column(table, "tags", wanted, "--column")
    tiers = [table.named(names) for names in (TOKEN_NAMES[:2], TOKEN_NAMES, ("text", "sentence"))]
    if any(tiers):
        tokens = table.choose("tokens", 'the header "tokens"', *tiers)
        if tags is None:
            named = map(table.named, [[column], TAG_NAMES, TASK_NAMES])
            tags = table.choose("tags", "--column", *named, table.content_columns(), taken=tokens)
    else:
        singles = [
            found for names in ([column], TAG_NAMES, TASK_NAMES) if len(found := table.named(names)) == 1
        ]
        tokens, tags = _by_values(table, singles[0][0] if tags is None and singles else tags)
    if tokens == tags:
        raise UserError(f"{table.name}: --column {column} holds the tokens. {table.listing()}")
    choices.settle(table, {"tokens": tokens, "tags": tags}, by_user=False)
    return tokens, tags


def items(cell: Cell) -> Sequence[str]:
    """The tokens or tags in a cell."""
    if not isinstance(cell, str):
        return cell
    if re.fullmatch(r"\[['\"\d].*['\"\d]\]|\[\d\]", cell, re.DOTALL):  # a list, as pandas writes one to a CSV
        quoted = re.findall(r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|(\d+)""", cell)
        return [re.sub(r"""\\(['"\\])""", r"\1", "".join(groups)) for groups in quoted]
    return words(cell)


def words(line: str) -> list[str]:
    # Not str.split(): a no-break space belongs to its token.
    return [word for word in line.replace("\t", " ").split(" ") if word]


def is_tagset(values: Sequence[str]) -> bool:
    """Whether values are span tags, or parts of speech of the two best-known sets."""
    familiar = sum(v.upper() in UNIVERSAL_TAGS or bool(_PENN_TAG.fullmatch(v)) for v in values)
    lettered = sum(any(map(str.isalpha, value)) for value in values)
    return _holds_spans(values) or familiar > _LEAST_SHARE_FAMILIAR * lettered


def _holds_spans(values: Sequence[str]) -> bool:
    return set(values) == {OUTSIDE} or marks_spans(Counter(values))


def _by_values(table: Table, tags: int | None) -> tuple[int, int]:
    columns = range(len(table.names))
    values = [[item for _, cells in table.sample for item in items(cells[c])] for c in columns]
    left = [column for column in columns if values[column] and column != tags]
    needed = 2 if tags is None else 1
    while len(left) > needed and _is_numbering(values[left[0]]):
        del left[0]
    if len(left) < needed:
        raise UserError(f"{table.name}: expected a column of tokens and one of tags. {table.listing()}")
    tokens = next((column for column in left if not is_tagset(values[column])), left[0])
    if tags is not None:
        return tokens, tags
    tags = _tag_column(table, {column: values[column] for column in left if column != tokens})
    is_swapped = len(left) == 2 and _are_swapped(values[tokens], values[tags])
    return (tags, tokens) if is_swapped else (tokens, tags)


def _is_numbering(values: Sequence[str]) -> bool:
    """Whether a column counts or names tokens, sentences or documents."""
    numbered = sum(any(map(str.isdigit, value)) for value in values)
    runs = sum(1 for _ in groupby(values))
    is_id = runs == len(set(values)) and len(values) >= _LEAST_RUN_OF_AN_ID * runs and not is_tagset(values)
    return numbered > _LEAST_SHARE_NUMBERED * len(values) or is_id


def _tag_column(table: Table, candidates: dict[int, list[str]]) -> int:
    """The last column that holds a known kind of tags, or else the last that varies."""
    spans = [column for column, values in candidates.items() if _holds_spans(values)]
    known = [column for column, values in candidates.items() if is_tagset(values)]
    varied = [column for column, values in candidates.items() if len(set(values)) > 1]
    chosen = (known or varied or list(candidates))[-1]
    if chosen in spans:
        # Chunks beside entities are two tasks, but two columns of the same kinds are levels of nesting.
        kinds = [{parse_tag(tag).kind for tag in candidates[column]} - {""} for column in spans[-2:]]
        is_clear = len(kinds) == 1 or (kinds[1] and not kinds[0] & kinds[1])
    else:
        is_clear = chosen >= max(varied, default=chosen)
    return table.choose("tags", "--column", [chosen] if is_clear else [])


def _are_swapped(tokens: Sequence[str], tags: Sequence[str]) -> bool:
    """Tags are fewer than words, and often in capitals. Single characters are few, and still tokens."""
    if is_tagset(tags) or max(map(len, tokens)) == 1:
        return False
    in_capitals = not any(map(str.islower, "".join(tokens))) and any(map(str.islower, "".join(tags)))
    ratio = len(set(tags)) / len(set(tokens))
    return ratio >= _TIMES_MORE_TOKENS_THAN_TAGS or (in_capitals and ratio > 1)


def sentence_starts(table: Table, taken: Iterable[int], has_gaps: bool) -> Callable[[Sequence[Cell]], bool]:
    """For a token a row: a function to call on each row in turn, which says if its columns start a sentence.

    An id starts one when it changes, and a count of tokens when it starts again. Where `has_gaps`, empty rows
    do that job, and only a column that is named for sentences adds to them.
    """
    others = [column for column in range(len(table.names)) if column not in taken]
    ids = [column for column in others if _SENTENCE_NAME.fullmatch(fold(table.names[column]))]
    counts = []
    if not has_gaps:
        counts = [column for column in others if column not in ids and _counts_tokens(table.values(column))]
        ids += [c for c in others if c not in counts and _identifies_sentences(table, c)]
    last: dict[int, str] = {}

    def starts(cells: Sequence[Cell]) -> bool:
        now = {column: text for column in (*ids, *counts) if (text := as_text(cells[column]))}
        seen = now.keys() & last.keys()
        restarts = any(
            now[c].isdecimal() and int(now[c]) <= 1 and last[c] != "0" for c in counts if c in seen
        )
        changes = any(now[column] != last[column] for column in ids if column in seen)
        last.update(now)
        return restarts or changes

    return starts


def _counts_tokens(values: list[str]) -> bool:
    """1, 2, 3, 1, 2, ... or the same from 0."""
    if not all(value.isdecimal() and len(value) <= LONGEST_COUNTER for value in values):
        return False
    numbers = list(map(int, values))
    steps = [b == a + 1 for a, b in pairwise(numbers)]
    in_order = all(b in (a + 1, numbers[0]) for a, b in pairwise(numbers))
    return in_order and 2 * sum(steps) > len(steps) and not all(steps)


def _identifies_sentences(table: Table, column: int) -> bool:
    """Numbered values that never come back. Some files give each one only on its first row."""
    values = table.values(column)
    runs = [value for value, _ in groupby(values)]
    is_numbered = all(any(map(str.isdigit, value)) for value in runs)
    return is_numbered and len(runs) == len(set(runs)) and 2 * len(runs) <= len(table.sample)
