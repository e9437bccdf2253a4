"""How long a text may be. Readers and exports keep to the same limits."""

from collections.abc import Callable

from recurra.apps.errors import UserError

MOST_TEXT_BYTES = 2_000_000
MOST_TREE_BYTES = 50_000
MOST_TREE_DEPTH = 5000  # each level takes time in proportion to the whole tree


def within_limit(
    text: str, where: Callable[[int], str], number: int, most_bytes: int = MOST_TEXT_BYTES
) -> str:
    """`text`, unless it is too long for a model. `where(number)` names its place."""
    could_be_over = 4 * len(text) > most_bytes
    if could_be_over and (size := len(text.encode(errors="replace"))) > most_bytes:
        raise UserError(f"{where(number)}: the text has {size:,} bytes, and the limit is {most_bytes:,}.")
    return text
