"""Results appear whole or not at all, and never at the cost of something that a person made."""

import filecmp
import itertools
import shutil
from contextlib import ExitStack
from pathlib import Path

from anomalib_tiae.data.files import RESULTS_MARKER, make_results_folder
from anomalib_tiae.errors import InputError
from anomalib_tiae.report.confirmations import read_entries
from anomalib_tiae.report.table import checksum

TABLE, PAGE = "scores.csv", "report.html"


class ResultsFolder:
    """A run writes into `draft`, and `publish` moves the finished files into `out`."""

    def __init__(self, out: Path, job: str) -> None:
        if out.exists() and not out.is_dir():
            raise InputError(f"--out {out} is a file; name a folder.")
        self.out = out
        self.scratch = out / f".unfinished-{job}"  # outlives a killed run, so that training can resume
        self.draft = self.scratch / "draft"
        self._replaced = self.scratch / "replaced"

    def begin(self, picture_folders: list[str]) -> None:
        for name in picture_folders:
            if (self.out / name).exists() and not (self.out / name / RESULTS_MARKER).exists():
                raise InputError(f"{self.out / name} holds files that are not results; choose another --out.")
        make_results_folder(self.scratch)
        for folder in (self.draft, self._replaced):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for name in picture_folders:
            make_results_folder(self.draft / name)

    def publish(self) -> Path | None:
        """Returns where the previous table went, if a person had worked on it."""
        kept = self._keep_edited_table()
        moves = []
        for finished in sorted(self.draft.iterdir()):
            if (self.out / finished.name).exists():
                moves.append((self.out / finished.name, self._replaced / finished.name))
            moves.append((finished, self.out / finished.name))
        # Under Windows, a file that is open in a spreadsheet or a running inspector cannot be moved.
        with ExitStack() as undo:
            for source, target in moves:
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
        shutil.rmtree(self.scratch)
        return kept

    def _keep_edited_table(self) -> Path | None:
        table = self.out / TABLE
        if not table.exists() or not _holds_a_persons_work(table, self.out / PAGE):
            return None
        for number in itertools.count(1):
            kept = self.out / f"scores-edited-{number}.csv"
            if not kept.exists():
                shutil.copyfile(table, self.scratch / kept.name)
                return (self.scratch / kept.name).replace(kept)
            if filecmp.cmp(table, kept, shallow=False):
                return kept
        return None


def _holds_a_persons_work(table: Path, page: Path) -> bool:
    is_as_written = page.exists() and f'content="{checksum(table)}"'.encode() in page.read_bytes()
    return not is_as_written or bool(read_entries(table))
