"""Write `scores.csv`."""

import csv
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from anomalib_tiae.deploy.result import Result

COLUMNS = (
    *("rank", "path", "score", "verdict", "confirmed", "reason"),
    *("box_x", "box_y", "box_width", "box_height", "area", "training", "checksum"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ", "'")


@dataclass(frozen=True, slots=True)
class Row:
    name: str  # the path below the inspected folder, with forward slashes
    score: float
    verdict: str
    reason: str
    box: tuple[int, int, int, int] | None
    area: int
    checksum: str
    training: str = ""

    @classmethod
    def of(cls, name: str, file: Path, result: Result, training: str = "") -> Self:
        return cls(name, result.score, result.verdict, result.reason, result.box, result.area, checksum(file), training)


def checksum(file: Path) -> str:
    """Tells a picture from a later one of the same name. The prefix keeps spreadsheets from reading a number."""
    value = 0
    try:
        with file.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                value = zlib.crc32(chunk, value)
    except OSError:
        return ""
    return f"crc{value:08x}"


def ranked(rows: Iterable[Row]) -> list[Row]:
    """Highest score first, then the files that have none."""
    return sorted(rows, key=lambda row: (math.inf if row.verdict == "error" else -row.score, row.name))


def printable(name: str) -> str:
    """A file name need not be valid text."""
    return name.encode(errors="backslashreplace").decode()


def write_table(path: Path, rows: list[Row], confirmed: Mapping[str, str]) -> None:
    # The byte-order mark is what makes Excel read the names as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(COLUMNS)
        for rank, row in enumerate(rows, 1):
            # `./` leaves the path as it is, and keeps a spreadsheet from running it as a formula.
            name = printable(f"./{row.name}" if row.name.startswith(_FORMULA_STARTS) else row.name)
            score, area = ("", "") if row.verdict == "error" else (f"{row.score:.6f}", row.area)
            judgement = (score, row.verdict, confirmed.get(row.name, ""), row.reason)
            table.writerow((rank, name, *judgement, *(row.box or [""] * 4), area, row.training, row.checksum))
