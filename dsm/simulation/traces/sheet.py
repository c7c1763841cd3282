"""A table as people and spreadsheets save it: find its header, and read numbers and times."""

import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timezone
from typing import NamedTuple, NoReturn

import dateutil.parser
import numpy as np

from dsm.core.errors import InvalidInput
from dsm.core.model.usage import Floats

HEADER_WITHIN_LINES = 30
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "undefined"}
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|[\d.]+,(\d{1,2}|\d{4,})|\d{4,},\d+|[\d.]+\.\d{3},\d+)")
_THOUSANDS_POINT = re.compile(r"(?<=\d)(?<!^0)\.(?=\d{3}(\D|$))")
_ANY_DAY = datetime(2000, 1, 1)  # For times with no date.
_DAY_AND_MONTH = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.]\d")


class _Header(NamedTuple):
    line: int
    delimiter: str
    titles: list[str]  # As they are written.
    names: list[str]


class Sheet:
    """Columns are known by their names in lower case, as in `cpu_usage_percent`."""

    def __init__(self, text: str, header: _Header) -> None:
        self.names, self.titles = header.names, header.titles
        reader = csv.reader(io.StringIO(text), delimiter=header.delimiter, skipinitialspace=True)
        try:
            rows = [
                (reader.line_num, row)
                for row in reader
                if reader.line_num > header.line and "".join(row).strip()
            ]
        except csv.Error as error:
            raise InvalidInput(f"Line {reader.line_num}: {error}.") from None
        if not rows:
            raise InvalidInput("There are no rows under the header.")
        self._lines = [line for line, _ in rows]
        self._rows = [row for _, row in rows]
        width = max(n for n, name in enumerate(self.titles, 1) if name)
        for line, row in rows:
            if len(row) < width or any(map(str.strip, row[width:])):
                raise InvalidInput(f"Line {line} has {len(row)} fields, and the header {width}.")

    @classmethod
    def find(
        cls, text: str, needed: Collection[str], synonyms: Mapping[str, str] = {}
    ) -> "Sheet | None":
        """The table whose header has the `needed` columns. A title may too, but is narrower."""
        headers = []
        for number, line in enumerate(itertools.islice(io.StringIO(text), HEADER_WITHIN_LINES), 1):
            for delimiter in filter(line.__contains__, ",;\t|"):
                with contextlib.suppress(csv.Error):
                    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                    names = [synonyms.get(name, name) for name in map(_plain, cells)]
                    if set(needed) <= set(names):
                        headers.append(_Header(number, delimiter, [*map(str.strip, cells)], names))
        if not headers:
            return None
        return cls(text, max(headers, key=lambda header: sum(map(bool, header.titles))))

    def texts(self, name: str) -> list[str]:
        if self.names.count(name) > 1:
            raise InvalidInput(f"The header has more than one `{name}` column.")
        column = self.names.index(name)
        return [row[column].strip() for row in self._rows]

    def numbers(self, name: str) -> Floats:
        """NaN where a cell is empty."""
        cells = self.texts(name)
        if self._decimal_mark == ",":
            cells = [_THOUSANDS_POINT.sub("", cell).replace(",", ".") for cell in cells]
        try:
            values = np.array(cells, float)
        except ValueError:
            values = np.array([self._number(name, row, cell) for row, cell in enumerate(cells)])
        for row in np.flatnonzero((values < 0) | (values > 1e15)):
            self.refuse(name, row, "is not an amount from 0 up")
        return values

    def seconds(self, name: str) -> Floats:
        """Times, given as numbers of seconds or as dates."""
        cells = self.texts(name)
        if not re.fullmatch(r"[\d ]+([.,]\d+)*", cells[0]):
            return self._dates(name, cells)
        values = self.numbers(name)
        for row in np.flatnonzero(np.isnan(values)):
            self.refuse(name, row, "is not a time")
        # As seconds since 1970, these would be after the year 5000.
        return values / 1000 if values.min() > 1e11 else values

    def refuse(self, name: str, row: int | np.integer, cause: str) -> NoReturn:
        cell = self._rows[row][self.names.index(name)].strip()
        raise InvalidInput(f"Line {self._lines[row]}: `{name}` {cell[:40]!r} {cause}.")

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        """Told from the whole table, since one `1,234` could be either."""
        if not any("," in "".join(row) for row in self._rows):
            return "."
        cells = {cell.strip(" \t%") for row in self._rows for cell in row}
        if any(map(_DECIMAL_COMMA.fullmatch, cells)):
            return ","
        points = (cell.translate(str.maketrans(".,", ",.")) for cell in cells)
        return "." if any(map(_DECIMAL_COMMA.fullmatch, points)) else None

    def _number(self, name: str, row: int, cell: str) -> float:
        if cell.lower() in MISSING:
            return np.nan
        digits = re.sub(r"[\s'’]|%$", "", cell)
        if "," in digits and self._decimal_mark is None:
            self.refuse(name, row, "has a comma that could mark decimals or thousands")
        try:
            return float(digits.replace(",", ""))
        except ValueError:
            self.refuse(name, row, "is not a number")

    def _dates(self, name: str, cells: Sequence[str]) -> Floats:
        rows = {cell: row for row, cell in reversed(list(enumerate(cells)))}
        pairs = {(int(m[1]), int(m[2])) for m in map(_DAY_AND_MONTH.match, rows) if m}
        dotted = re.match(r"\d{1,2}\.\d{1,2}\.", cells[0])  # Whoever writes so means the day first.
        if len(pairs) > 1 and max(map(max, pairs)) <= 12 and not dotted:
            self.refuse(name, 0, "could start with the day or the month. Write YYYY-MM-DD")
        day_first = any(first > 12 for first, _ in pairs) or (
            bool(dotted) and all(second <= 12 for _, second in pairs)
        )
        seconds = {}
        for cell, row in reversed(rows.items()):
            try:
                seconds[cell] = _timestamp(cell, day_first)
            except (ValueError, OverflowError):
                self.refuse(name, row, "is not a time")
        return np.array([seconds[cell] for cell in cells])


@functools.lru_cache(maxsize=2**16)  # Parsing is slow, and a trace's files share their times.
def _timestamp(cell: str, day_first: bool) -> float:
    moment = dateutil.parser.parse(cell, default=_ANY_DAY, dayfirst=day_first)
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _plain(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower().replace("%", " percent ")))
