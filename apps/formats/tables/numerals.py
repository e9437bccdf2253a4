"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from statistics import median

from recurra.apps.errors import UserError
from recurra.apps.formats.tables.table import Number

_MISSING = re.compile(r"|[-–—?.]+|n/?a|nan|null|none|missing|#.*", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[-+]?)(?P<currency>[$€£¥₹]?) ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '’]\d{3})*)(?P<exponent>[eE][-+]?\d+)?"
    r"(?P<minus>-?) ?(?P<unit>(?:[^\W\d]|[%°$€£¥₹])[^\d()]{0,7})?(?(open)\))"
)
_WRITTEN_WITH = {
    ".": re.compile(r"\d*(\.\d*)?|[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"\d*(,\d*)?|[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
# A dot that could be a decimal mark, or could group thousands.
_DOT_OR_GROUP = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_UNGROUPED = re.compile(r"-?[1-9]\d{0,2}")
_TIMES_LARGER_IF_GROUPED = 30  # about halfway to 1,000, by ratio
_LEAST_SHARE_WHOLE = 0.2
# Beside plain numbers, these may multiply a value rather than name its unit.
_MULTIPLIER = re.compile(
    r"[$€£¥₹]?([kmbgt%万亿千]|[mb]n|mi[lo]|mrd|tsd|mm|lakh|cr)\.?[$€£¥₹]?", re.IGNORECASE
)
DECIMAL_ADVICE = "Name the decimal mark with --decimal . or --decimal ,"
LONGEST_NUMBER = 100  # characters


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def _parse(cell: str) -> tuple[dict[str, float], str]:
    """A cell's value under each decimal mark that it could be written with, and its unit."""
    match = (
        _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-"))
        if len(cell) < LONGEST_NUMBER
        else None
    )
    if not match:
        return {}, ""
    digits = re.sub("[ '’]", "", match["digits"])
    sign = "-" if match["open"] or "-" in (match["sign"], match["late_sign"], match["minus"]) else ""
    plain = {".": digits.replace(",", ""), ",": digits.replace(".", "").replace(",", ".")}
    values = {
        mark: float(sign + plain[mark] + (match["exponent"] or ""))
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(digits)
    }
    return values, match["currency"] + (match["unit"] or "")


def is_number(cell: str) -> bool:
    return bool(_parse(cell)[0])


def decimal_mark(cells: list[str]) -> str | None:
    """The mark of the first cell that can be read in only one way, as "12,5" can and "1,234" cannot.

    Failing that, "998" beside "1.000" shows that the dot groups thousands.
    """
    cells = [cell for cell in cells if not isinstance(cell, Number)]
    shown = next((next(iter(values)) for values, _ in map(_parse, cells) if len(values) == 1), None)
    dotted = _sizes(cells, _DOT_OR_GROUP)
    whole = _sizes(cells, _UNGROUPED)
    if not shown and dotted and whole and median(whole) > _TIMES_LARGER_IF_GROUPED * median(dotted):
        return ","
    return shown


def doubtful_dot(cells: list[str], suits_commas: bool) -> str | None:
    """With no mark known, "1.234" is a decimal. Returns such a cell if the others make that doubtful.

    `suits_commas` says that the file is laid out as those with decimal commas are.
    """
    cells = [cell for cell in cells if not isinstance(cell, Number)]
    dotted = [cell for cell in cells if _DOT_OR_GROUP.fullmatch(_digits(cell))]
    whole = len(_sizes(cells, _UNGROUPED))
    # A program that writes "1.250" would write "2.000", and one that writes "2" would vary its decimals.
    is_padded = any(_digits(cell).endswith("0") for cell in dotted)
    is_mixed = whole and (is_padded or len(dotted) > 2 and whole >= _LEAST_SHARE_WHOLE * len(cells))
    return dotted[0] if dotted and (suits_commas or is_mixed) else None


def _digits(cell: str) -> str:
    match = _NUMBER.fullmatch(cell) if len(cell) < LONGEST_NUMBER else None
    return match["digits"] if match and not match["exponent"] else ""


def _sizes(cells: list[str], form: re.Pattern[str]) -> list[float]:
    return [float(digits) for digits in map(_digits, cells) if form.fullmatch(digits)]


class NumberReader:
    """Reads one column. `mark` settles "1,234" and "1.234"; without it, later cells may."""

    def __init__(self, mark: str | None) -> None:
        self.mark = mark
        self.unit = ""
        self._has_plain = False  # a number other than 0 with no unit
        self._last_dotted = self._last_whole = ""  # kept while there is no mark

    def __call__(self, cell: str) -> float | None:
        """A cell's value: NaN if it is marked as missing, and None if it is not a number."""
        is_stored = type(cell) is Number
        if self.mark is None and not is_stored:
            self._look_for_mark(cell)
        value, unit = self._value_and_unit(cell, is_stored)
        if value is None or math.isinf(value):
            return None
        if unit or (value and not self._has_plain and not math.isnan(value)):
            self._check_unit(cell, unit)
        return value

    def _value_and_unit(self, cell: str, is_stored: bool) -> tuple[float | None, str]:
        if self.mark != "," or is_stored:
            try:
                return float(cell), ""
            except ValueError:
                pass
        values, unit = _parse(cell)
        if not values:
            return (math.nan if is_missing(cell) else None), ""
        if len(values) > 1 and self.mark is None and "," in cell:
            raise UserError(f"{cell!r} could be {values['.']:g} or {values[',']:g}. {DECIMAL_ADVICE}")
        return values.get(self.mark or ".", next(iter(values.values()))), unit

    def _look_for_mark(self, cell: str) -> None:
        if "." not in cell and "," not in cell:
            self._last_whole = cell
            if self._last_dotted and decimal_mark([self._last_dotted, cell]) == ",":
                raise UserError(
                    f"beside {cell!r}, the {self._last_dotted!r} above could be thousands. " + DECIMAL_ADVICE
                )
            return
        self.mark = decimal_mark([cell] if self._last_dotted else [self._last_whole, cell])
        self._last_dotted = cell

    def _check_unit(self, cell: str, unit: str) -> None:
        self.unit = self.unit or unit
        self._has_plain = self._has_plain or not unit
        if unit not in ("", self.unit):
            raise UserError(f"{cell!r} is in another unit than the {self.unit!r} above it.")
        if self._has_plain and _MULTIPLIER.fullmatch(self.unit):
            raise UserError(
                f"{cell!r} is in a column where only some numbers have {self.unit!r}, which may multiply them. "
                "Write them all out in full."
            )
