"""Read what a person typed in the `confirmed` column of `scores.csv`, as a spreadsheet saved it."""

import csv
import io
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from anomalib_tiae.errors import InputError
from anomalib_tiae.report.table import checksum, printable

logger = logging.getLogger(__name__)
_SAVE_AS = 'In Excel, save it as "CSV UTF-8".'


class Entry(NamedTuple):
    line: int
    name: str
    value: str  # good or bad
    checksum: str


def read_entries(table: Path) -> list[Entry]:
    """The rows in which something was typed."""
    try:
        text = table.read_bytes().decode("utf-8-sig", errors="replace")
        return _entries(text, table)
    except OSError as error:
        raise InputError(f"{table} cannot be read: {error.strerror}.") from None
    except csv.Error as error:
        raise InputError(f"{table} is not a CSV table ({error}). {_SAVE_AS}") from None


def _entries(text: str, table: Path) -> list[Entry]:
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        headers = ([cell.strip().casefold() for cell in row] for row in rows)
        if header := next((cells for cells in headers if {"path", "confirmed"} <= set(cells)), None):
            break
    else:
        raise InputError(f"{table} has no header row with the columns path and confirmed. {_SAVE_AS}")
    if header.count("confirmed") > 1 or header.count("path") > 1:
        raise InputError(f"{table} has the column path or confirmed twice. Delete one.")
    entries = []
    for row in rows:
        cells = dict(zip(header, row, strict=False))
        value = cells.get("confirmed", "").strip().casefold()
        if value in ("good", "bad"):
            entries.append(Entry(rows.line_num, cells.get("path", ""), value, cells.get("checksum", "").strip()))
        elif value not in ("", "confirmed"):
            raise InputError(f"{table}, line {rows.line_num}: confirmed is {value!r}; type good or bad, or nothing.")
    return entries


def _parts(name: str) -> tuple[str, ...]:
    plain = unicodedata.normalize("NFKC", printable(name)).casefold().replace("\\", "/")
    return tuple(part.strip() for part in plain.split("/") if part.strip() not in ("", "."))


class _PictureIndex:
    """Finds a picture by its path's end, so that the folder may have moved or been named from further up."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files, self._checksum = files, cache(checksum)
        self._by_file_name: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in files:
            self._by_file_name[_parts(name)[-1:]].append(name)

    def matches(self, entry: Entry) -> list[str]:
        """A camera that restarts its counter reuses names, so a checksum must agree if the row has one."""
        wanted = _parts(entry.name)
        candidates = {
            name: _parts(name)
            for name in self._by_file_name.get(wanted[-1:], [])
            if not entry.checksum or entry.checksum.casefold() == self._checksum(self._files[name])
        }
        return (
            [name for name in candidates if name == entry.name.removeprefix("./")]
            or [name for name, parts in candidates.items() if parts == wanted]
            or [name for name, parts in candidates.items() if parts[-len(wanted) :] == wanted[-len(parts) :]]
        )


def read_confirmations(table: Path, files: Mapping[str, Path]) -> dict[str, str]:
    """`good` or `bad`, by name, for those of `files` that the table confirms."""
    index, entries = _PictureIndex(files), read_entries(table)
    if not entries:
        logger.warning("Nothing is confirmed in %s.", table)
    confirmed: dict[str, str] = {}
    missing = []
    for entry in entries:
        place, matches = f"{table}, line {entry.line}", index.matches(entry)
        if not matches and "\ufffd" in entry.name:
            raise InputError(f"{place}: the name {entry.name} is not UTF-8. {_SAVE_AS}")
        if len(matches) > 1:
            raise InputError(f"{place}: {entry.name} could be {matches[0]} or {matches[1]}. Type the whole path.")
        if not matches:
            missing.append(entry.name)
        elif confirmed.setdefault(matches[0], entry.value) != entry.value:
            raise InputError(f"{place}: {entry.name} is confirmed both good and bad.")
    if missing:
        gone = f"{len(missing)} pictures confirmed in {table} are gone or have changed; the first is {missing[0]!r}."
        if not confirmed:
            raise InputError(f"No confirmation applies: {gone}")
        logger.warning(gone)
    return confirmed


def still_valid(table: Path, files: Mapping[str, Path], strict: bool) -> dict[str, str]:
    """The confirmations in an earlier run's table whose pictures are among `files`.

    Unless `strict`, a table that cannot be understood counts as empty; publishing keeps a copy of it.
    """
    try:
        entries = read_entries(table) if table.exists() else []
    except InputError:
        if strict:
            raise
        entries = []
    index = _PictureIndex(files if entries else {})
    return {name: entry.value for entry in entries for name in index.matches(entry)}
