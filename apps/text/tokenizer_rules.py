"""The `Splitter` that follows a Hugging Face tokenizer's files. A step that it cannot follow is refused."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.text.learning import WORD_START
from recurra.apps.text.splitting import Splitter

Step = Mapping[str, Any]

LEAST_SHARE_WITH_CAPITALS = 0.1  # of a cased vocabulary's pieces

# Precompiled is SentencePiece's table for NFKC.
_COMPATIBILITY = {"NFKC", "NFKD", "Precompiled"}
_DECOMPOSING = {"NFD", "NFKD"}
_FOLLOWED = {"BertNormalizer", "Lowercase", "StripAccents", *_COMPATIBILITY, *_DECOMPOSING}
_DONE_ANYWAY = {"NFC", "Nmt", "Strip"}
_SPACES_OR_QUOTES = re.compile(r"( |\\s)(\+|\{2,\})?|``|''")
_AT_PUNCTUATION = {"BertPreTokenizer", "Whitespace", "Punctuation"}


def wordpiece_rules(label: str, tokenizer: Step, config: Step, pieces: Sequence[str]) -> Splitter:
    splitting = {step["type"] for step in _steps(tokenizer.get("pre_tokenizer"))}
    if splitting and not splitting & _AT_PUNCTUATION:
        raise _refusal(label, "pre-tokenizer", min(splitting))
    _check_splitting(label, splitting - _AT_PUNCTUATION)

    steps = _normalizers(label, tokenizer)
    if "BertNormalizer" in steps or "normalizer" not in tokenizer:
        # For BERT's own tokenizer, the config has the last word. With neither file, the pieces have.
        bert = steps.get("BertNormalizer", {})
        lowercase = config.get("do_lower_case", bert.get("lowercase", not _is_cased(pieces)))
        strip_accents = config.get("strip_accents", bert.get("strip_accents"))
        strip_accents = lowercase if strip_accents is None else strip_accents
        han = config.get("tokenize_chinese_chars", bert.get("handle_chinese_chars", True))
    else:
        lowercase = strip_accents = han = False
    return Splitter(
        lowercase=lowercase or "Lowercase" in steps,
        strip_accents=strip_accents or _strips_accents(steps),
        isolate="punctuation and han" if han else "punctuation",
        compatibility=bool(steps.keys() & _COMPATIBILITY),
    )


def unigram_rules(label: str, tokenizer: Step, pieces: Sequence[str]) -> Splitter:
    splitting = {step["type"] for step in _steps(tokenizer.get("pre_tokenizer"))}
    _check_splitting(label, splitting - {"Metaspace", "Punctuation"})
    steps = _normalizers(label, tokenizer)
    bert = steps.get("BertNormalizer", {})
    # A precompiled table may fold case too, which only the pieces show.
    folds_case = "Precompiled" in steps and not any(map(_has_capitals, pieces))
    bert_strips = bert.get("lowercase") if bert.get("strip_accents") is None else bert["strip_accents"]
    return Splitter(
        lowercase="Lowercase" in steps or bool(bert.get("lowercase")) or folds_case,
        strip_accents=bool(bert_strips) or _strips_accents(steps),
        compatibility=bool(steps.keys() & _COMPATIBILITY),
    )


def word_start(tokenizer: Step) -> str:
    """What a Unigram model's pieces write for a space."""
    marks = (step.get("replacement") for step in _steps(tokenizer.get("pre_tokenizer")))
    return next(filter(None, marks), WORD_START)


def _steps(step: Step | None) -> list[Step]:
    if step and step["type"] == "Sequence":
        inner = step.get("normalizers") or step.get("pretokenizers") or []
        return [leaf for each in inner for leaf in _steps(each)]
    return [step] if step else []


def _normalizers(label: str, tokenizer: Step) -> dict[str, Step]:
    """By type, those that change what Recurra's own normalising gives."""
    steps = {step["type"]: step for step in _steps(tokenizer.get("normalizer")) if not _changes_nothing(step)}
    if unknown := steps.keys() - _FOLLOWED:
        raise _refusal(label, "normalizer", min(unknown))
    if (decomposing := steps.keys() & _DECOMPOSING) and not _strips_accents(steps):
        raise _refusal(label, "normalizer", f"{min(decomposing)}, with no StripAccents")
    return steps


def _changes_nothing(step: Step) -> bool:
    """Nothing, that is, but spaces and TeX's quotes."""
    if step["type"] == "Replace":
        return bool(_SPACES_OR_QUOTES.fullmatch(*step["pattern"].values()))
    return step["type"] in _DONE_ANYWAY or step.get("prepend") == WORD_START


def _strips_accents(steps: Mapping[str, Step]) -> bool:
    """In composed text, StripAccents finds none."""
    return "StripAccents" in steps and bool(steps.keys() & _DECOMPOSING)


def _check_splitting(label: str, types: set[str]) -> None:
    if unknown := types - {"WhitespaceSplit"}:
        raise _refusal(label, "pre-tokenizer", min(unknown))


def _has_capitals(piece: str) -> bool:
    return piece != piece.lower() and not re.fullmatch(r" ?[<\[].*[>\]]", piece)


def _is_cased(pieces: Sequence[str]) -> bool:
    return sum(map(_has_capitals, pieces)) > LEAST_SHARE_WITH_CAPITALS * len(pieces)


def _refusal(label: str, kind: str, step: str) -> UserError:
    return UserError(
        f"{label}: Recurra cannot follow its tokenizer's {kind} {step}, so words would get "
        "the wrong vectors. Use another model, such as sentence-transformers/all-MiniLM-L6-v2."
    )
