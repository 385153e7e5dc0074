"""Results appear whole or not at all, and never at the cost of something that a person made."""

import filecmp
import itertools
import shutil
from pathlib import Path

from anomalib_tiae.data.files import RESULTS_MARKER, make_results_folder
from anomalib_tiae.errors import InputError
from anomalib_tiae.report.confirmations import read_entries
from anomalib_tiae.report.table import COLUMNS

TABLE, PAGE = "scores.csv", "report.html"
PICTURE_FOLDERS = ("overlays", "masks")


class ResultsFolder:
    """A run writes into `draft`, and `publish` moves the finished files into `out`."""

    def __init__(self, out: Path, job: str) -> None:
        if out.exists() and not out.is_dir():
            raise InputError(f"--out {out} is a file; name a folder.")
        self.out = out
        self.scratch = out / f".unfinished-{job}"  # outlives a killed run, so that training can resume
        self.draft = self.scratch / "draft"

    def begin(self, picture_folders: list[str]) -> None:
        for name in picture_folders:
            if (self.out / name).exists() and not (self.out / name / RESULTS_MARKER).exists():
                raise InputError(f"{self.out / name} holds files that are not results; choose another --out.")
        make_results_folder(self.scratch)
        shutil.rmtree(self.draft, ignore_errors=True)
        self.draft.mkdir()
        for name in picture_folders:
            make_results_folder(self.draft / name)

    def publish(self) -> Path | None:
        """Returns where the previous table went, if a person had worked on it."""
        kept = self._keep_edited_table()
        # The table goes first: if a spreadsheet has it locked, the run fails with the old results intact.
        (self.draft / TABLE).replace(self.out / TABLE)
        for name in PICTURE_FOLDERS:  # those of an earlier run would not match the new table
            if (self.out / name / RESULTS_MARKER).exists():
                (self.out / name).replace(self.draft.with_name(f"old-{name}"))
        for finished in sorted(self.draft.iterdir()):
            finished.replace(self.out / finished.name)
        shutil.rmtree(self.scratch)
        return kept

    def _keep_edited_table(self) -> Path | None:
        table = self.out / TABLE
        if not table.exists() or not _was_edited(table):
            return None
        for number in itertools.count(1):
            kept = self.out / f"scores-edited-{number}.csv"
            if not kept.exists():
                shutil.copyfile(table, self.scratch / kept.name)
                return (self.scratch / kept.name).replace(kept)
            if filecmp.cmp(table, kept, shallow=False):
                return kept
        return None


def _was_edited(table: Path) -> bool:
    """Whether it has confirmations, or other columns than it was written with."""
    with table.open("rb") as stream:
        header = stream.readline().decode("utf-8-sig", errors="replace").strip()
    try:
        return header != ",".join(COLUMNS) or bool(read_entries(table))
    except InputError:
        return True
