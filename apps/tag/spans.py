"""Tags that mark spans, in the BIO and BIOES schemes."""

import re
from collections.abc import Iterable, Sequence

_SPAN_TAG = re.compile(r"O|[BIES](-.+)?")


def marks_spans(tags: Iterable[str]) -> bool:
    tags = list(tags)
    return all(map(_SPAN_TAG.fullmatch, tags)) and any(tag[0] in "BI" for tag in tags)


def spans_of(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """(start, end, kind). As in the CoNLL scorer, a tag that cannot continue a span opens one."""
    spans: list[tuple[int, int, str]] = []
    previous = "O"
    for place, tag in enumerate(tags):
        if tag[0] in "IE" and previous[0] in "BI" and tag[2:] == previous[2:]:
            spans[-1] = (spans[-1][0], place + 1, tag[2:])
        elif tag != "O":
            spans.append((place, place + 1, tag[2:]))
        previous = tag
    return set(spans)


def well_formed(tags: Sequence[str], marks_ends: bool) -> list[str]:
    """The same spans in strict BIO, or BIOES. Data in the older IOB1 scheme opens spans with I."""
    strict = ["O"] * len(tags)
    for start, end, kind in spans_of(tags):
        prefixes = ["B"] + ["I"] * (end - start - 1)
        if marks_ends:
            prefixes[-1] = "E" if end - start > 1 else "S"
        strict[start:end] = [f"{prefix}-{kind}" if kind else prefix for prefix in prefixes]
    return strict
