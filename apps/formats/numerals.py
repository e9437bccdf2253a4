"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata

from recurra.apps.errors import UserError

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


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def _parse(cell: str) -> tuple[dict[str, float], str]:
    """A cell's value under each decimal mark that it could be written with, and its unit."""
    match = (
        _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-")) if len(cell) < 100 else None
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
    """The mark of the first cell that can be read in only one way, as "12,5" can and "1,234" cannot."""
    return next((next(iter(values)) for values, _ in map(_parse, cells) if len(values) == 1), None)


class NumberReader:
    """Reads one column. `mark` settles "1,234" and "1.234"; without it, later cells may."""

    def __init__(self, mark: str | None) -> None:
        self.mark = mark
        self.unit = ""

    def __call__(self, cell: str) -> float | None:
        """A cell's value: NaN if it is marked as missing, and None if it is not a number."""
        if self.mark != ",":
            try:
                value = float(cell)
                if self.mark is None:
                    self.mark = decimal_mark([cell]) if "." in cell else None
                return None if math.isinf(value) else value
            except ValueError:
                pass
        values, unit = _parse(cell)
        if not values:
            return math.nan if is_missing(cell) else None
        self.unit = self.unit or unit
        if unit not in ("", self.unit):
            raise UserError(f"{cell!r} is in another unit than the {self.unit!r} above it.")
        if len(values) == 1:
            self.mark = self.mark or next(iter(values))
        elif self.mark is None and "," in cell:
            raise UserError(
                f"{cell!r} could be {values['.']:g} or {values[',']:g}. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
        value = values.get(self.mark or ".", next(iter(values.values())))
        return None if math.isinf(value) else value
