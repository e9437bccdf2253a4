"""Which columns a reader took. A model keeps the record, so that its later files are read the same way."""

from collections.abc import Mapping
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import note
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.table import Table


class Choices:
    """Give one to each reader of a run. `earlier` is the `record` that a model kept.

    Attributes:
        record: JSON: a column's name for each role, such as "text", and all of the table's `columns`.
    """

    def __init__(self, earlier: Mapping[str, Any] | None = None) -> None:
        self.record: dict[str, Any] = {}
        self._earlier = earlier or {}
        self._said = ""

    @property
    def known(self) -> Mapping[str, Any]:
        """The first table of this run speaks for its later ones."""
        return self.record or self._earlier

    def names(self) -> list[str]:
        """These help to recognise a header."""
        return [value for value in self.known.values() if isinstance(value, str)]

    def column(self, table: Table, role: str, wanted: str | None, option: str) -> int | None:
        """The column that the user named with `option`, or else the one that had this role before."""
        if wanted:
            return table.column(wanted, option)
        name = self.known.get(role)
        if not isinstance(name, str):
            return None
        if table.has_header:
            return next(iter(table.named([fold(name)])), None)
        same_layout = table.is_file and table.names == self.known["columns"]
        return table.names.index(name) if same_layout else None

    def check_guess(self, table: Table, role: str, name: str, option: str) -> None:
        """Refuses a column that was there before, and was passed over for another."""
        before = self.known.get(role)
        passed_over = not name.isdecimal() and fold(name) in map(fold, self.known.get("columns", ()))
        if isinstance(before, str) and passed_over and fold(name) != fold(before):
            raise UserError(
                f"{table.name} has no column {before!r}, which held the {role} in training. "
                f"To read {name!r} instead, name it with {option}."
            )

    def settle(self, table: Table, columns: Mapping[str, int], by_user: bool, **more: Any) -> None:
        """Records the columns, by role, and tells the user of them."""
        names = {role: table.names[column] for role, column in columns.items()}
        # A place that was only guessed says nothing of the next file with no header.
        self.keep(**(names if table.has_header or by_user else {}), **more, columns=table.names)
        self.say(table.name, " and ".join(f"the {role} from column {name!r}" for role, name in names.items()))

    def keep(self, **record: Any) -> None:
        self.record = self.record or record

    def say(self, source: str, what: str) -> None:
        """Shards that are read alike get one line between them."""
        if what != self._said:
            note(f"{source}: reading {what}.")
            self._said = what
