"""CSV files: written fast, and read as people and spreadsheets save them."""

import contextlib
import csv
import io
import itertools
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.persistence import storage

HEADER_WITHIN = 50  # lines
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def write_table(path: Path, columns: Mapping[str, Array]) -> None:
    """NaN is an empty cell. pyarrow is ten times as fast as pandas here."""
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(columns)
    table = pa.Table.from_arrays([_arrow(column) for column in columns.values()], list(columns))
    with storage.replacing(path) as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def write_rows(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """For tables with text in them."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *(map(_inert, row) for row in rows)])
    storage.write_text(path, text.getvalue())


def _inert(cell: Any) -> Any:
    """A spreadsheet would take these for formulas. The mark itself is marked too, so that it can be taken off."""
    is_risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@", "'"))
    return f"'{cell}" if is_risky else cell


def _arrow(column: Array) -> pa.Array:
    # pa.array would import pandas, which takes longer than most jobs.
    buffers = np.packbits(~np.isnan(column), bitorder="little"), np.ascontiguousarray(column)
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), list(map(pa.py_buffer, buffers)))


@dataclass(frozen=True)
class NumberTable:
    numbers: Array  # [row, wanted column]; NaN for an empty cell
    rows: Array  # where each lies in the file, from 1
    header: list[str]


def read_table(path: Path, wanted: list[str], label: str | None = None, whole: Collection[str] = ()) -> NumberTable:
    """The `wanted` columns, of which those in `whole` hold counts.

    The column `label` may hold any text, and its different values are numbered from 0.
    """
    content = path.read_bytes()
    if content.startswith(",".join(wanted).encode() + b"\n") and label is None:
        with contextlib.suppress(pa.ArrowInvalid):
            return _read_as_written(content, wanted)
    found = _find_cells(path, content, wanted, whole)
    numbers = array("d")
    rows = array("q")
    labels = dict[str, int]()
    for row, cells in found.rows:
        rows.append(row)
        if label:
            at = wanted.index(label)
            cells[at] = str(labels.setdefault(cells[at].strip(), len(labels)))
        try:
            numbers.extend([float(cell) for cell in cells])
        except ValueError:
            places = (f"{path}, row {row}: {name}" for name in map(plain_name, wanted))
            numbers.extend([_number(cell, place, found.separator) for cell, place in zip(cells, places, strict=True)])
    return NumberTable(np.frombuffer(numbers).reshape(-1, len(wanted)), np.frombuffer(rows, np.int64), found.header)


def read_rows(path: Path, wanted: list[str], whole: Collection[str]) -> list[tuple[Any, ...]]:
    """The `wanted` columns of what `write_rows` wrote. Those in `whole` hold whole numbers, and the rest text."""
    found = _find_cells(path, path.read_bytes(), wanted, whole)

    def read(row: int, name: str, cell: str) -> int | str:
        if name not in whole:
            return cell.strip().removeprefix("'")
        number = _number(cell, f"{path}, row {row}: {name}", found.separator)
        if not number.is_integer():
            raise InputError(f"{path}, row {row}: {name} is not a whole number.")
        return int(number)

    return [tuple(read(row, *pair) for pair in zip(wanted, cells, strict=True)) for row, cells in found.rows]


@dataclass(frozen=True)
class _Cells:
    rows: Iterator[tuple[int, list[str]]]  # each row's place in the file, and its wanted cells
    header: list[str]
    separator: str


def _find_cells(path: Path, content: bytes, wanted: list[str], whole: Collection[str]) -> _Cells:
    try:
        text = io.StringIO(content.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    # Names are matched loosely, unless that would confuse two of them.
    plain: Callable[[str], str] = plain_name if len(set(map(plain_name, wanted))) == len(wanted) else str
    top, separator, header = _find_header(path, text, wanted, plain)
    for name in wanted:
        if (count := header.count(plain(name))) != 1:
            raise InputError(f"{path}, row {top}: there is {'more than one' if count else 'no'} column {name}.")
    columns = [header.index(plain(name)) for name in wanted]
    # Between commas, a point can only mark decimals.
    counts = [header.index(plain(name)) for name in wanted if name in whole and separator != ","]

    def wanted_cells() -> Iterator[tuple[int, list[str]]]:
        is_empty = True
        for row, cells in _rows(path, text, separator, top):
            if any(map(str.strip, cells[len(header) :])) or len(cells) <= max(columns):
                raise InputError(f"{path}, row {row}: there are {len(cells)} cells, under {len(header)} columns.")
            if plain(cells[0]) == header[0] and list(map(plain, cells)) == header:
                continue  # files that were joined repeat their header
            for column in counts:
                if _GROUPED.fullmatch(cell := cells[column].strip()):
                    where = f"{path}, row {row}: {header[column]} is {cell}"
                    raise InputError(f"{where}, which could mean decimals or thousands. Write only its digits.")
            is_empty = False
            yield row, [cells[column] for column in columns]
        if is_empty:
            raise InputError(f"{path}, row {top}: there is nothing under the header.")

    return _Cells(wanted_cells(), header, separator)


def _read_as_written(content: bytes, wanted: list[str]) -> NumberTable:
    reading = pyarrow.csv.ReadOptions(use_threads=False)  # a pool of threads would not survive a user's fork
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.float64()))
    table = pyarrow.csv.read_csv(pa.BufferReader(content), reading, convert_options=converting)
    batches = [np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)) for batch in table.to_batches()]
    numbers = np.concatenate(batches or [np.zeros((0, len(wanted)))])
    filled = ~np.isnan(numbers).all(axis=1)
    return NumberTable(numbers if filled.all() else numbers[filled], np.flatnonzero(filled) + 2, wanted)


def plain_name(name: str) -> str:
    return re.sub(r"[ _-]*(?=\d+$)|[ _-]+", "_", name.strip(' "\t\xa0\ufeff').lower(), count=1).replace(" ", "_")


def _find_header(
    path: Path, text: io.StringIO, wanted: list[str], plain: Callable[[str], str]
) -> tuple[int, str, list[str]]:
    """The header is the first line that names two of the columns; a title may stand above it."""
    names = set(map(plain, wanted))
    for row, line in enumerate(itertools.islice(text, HEADER_WITHIN), 1):
        for separator in ",;\t|":
            with contextlib.suppress(csv.Error):
                header = [plain(name) for name in next(csv.reader([line], delimiter=separator), [])]
                if len(names.intersection(header)) > 1:
                    return row, separator, header
    expected = f"the header {wanted[0]}, {wanted[1]}, …, {wanted[-1]}"
    if not text.getvalue().strip():
        raise InputError(f"{path} is empty: row 1 should be {expected}.")
    raise InputError(f"{path}: none of its first {HEADER_WITHIN} rows is {expected}.")


def _rows(path: Path, text: io.StringIO, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from ((skipped + reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise InputError(f"{path}, row {skipped + reader.line_num}: {error}.") from error


def _number(cell: str, where: str, separator: str) -> float:
    """A number as a spreadsheet may write it: with a decimal comma, or a typographic minus."""
    cell = cell.strip()
    if separator != ";" and re.fullmatch(r"[-−]?[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"{where} is {cell}, whose comma could mark decimals or thousands. Write it without one.")
    try:
        return float(cell.replace("−", "-").replace(",", ".") or "nan")
    except ValueError:
        raise InputError(f"{where} is {cell!r:.40}, which is not a number.") from None
