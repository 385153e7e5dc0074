"""What `fit` and `inspect` share: collecting results, and writing them out."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from anomalib_tiae.calibration import Calibration
from anomalib_tiae.deploy.card import ModelCard
from anomalib_tiae.deploy.result import Result
from anomalib_tiae.jobs.results_folder import PAGE, TABLE, ResultsFolder
from anomalib_tiae.report.confirmations import still_valid
from anomalib_tiae.report.page import Page, Previews
from anomalib_tiae.report.table import Row, checksum, ranked, write_table
from anomalib_tiae.threads import map_ahead


@dataclass
class Findings:
    files: Mapping[str, Path]  # by name in the table
    results: ResultsFolder
    rows: list[Row] = field(default_factory=list)
    previews: Previews = field(default_factory=Previews)

    def collect(self, judge: Callable[[str], tuple[Result, str]]) -> None:
        """`judge` gives a picture's result and its `training` cell. It runs in threads, so decoding overlaps."""

        def work(name: str) -> tuple[Row, Result]:
            result, training = judge(name)
            return Row.of(name, self.files[name], result, training), result

        last_shown = time.monotonic()
        for row, result in map_ahead(work, self.files, threads=3):
            self.rows.append(row)
            self.previews.offer(row.name, self.files[row.name], result)
            if sys.stderr.isatty() and time.monotonic() - last_shown > 1:
                last_shown = time.monotonic()
                print(f"{len(self.rows)} of {len(self.files)}", end="\r", file=sys.stderr)

    @property
    def counts(self) -> Counter[str]:
        return Counter(row.verdict for row in self.rows)

    def publish(
        self,
        title: str,
        card: ModelCard,
        calibration: Calibration,
        notices: list[str | None],
        confirmed: Mapping[str, str] | None = None,
        method: str = "",
    ) -> None:
        """Write the table and the page, move all results into place, and tell the user."""
        out, rows, counts = self.results.out, ranked(self.rows), self.counts
        # Read only now, because someone may have typed in the old table during the run.
        confirmed = still_valid(out / TABLE, self.files, strict=False) | dict(confirmed or {})
        missed = sum(row.verdict == "pass" and confirmed.get(row.name) == "bad" for row in rows)
        blind_spot = missed and f"{missed} pictures that are confirmed bad still pass: the model misses such defects."
        said = [notice for notice in (calibration.rate_notice, blind_spot, *notices) if notice]
        write_table(self.results.draft / TABLE, rows, confirmed)
        page = Page(title, rows, self.previews, card, calibration, confirmed, said, method)
        page.write(self.results.draft / PAGE, checksum(self.results.draft / TABLE))
        kept = self.results.publish()

        suspects = counts["reject"] + counts["review"]
        print(f"{suspects} of {len(rows)} pictures are suspect: {counts['reject']} reject, {counts['review']} review.")
        if counts["error"]:
            print(f"{counts['error']} could not be read; {TABLE} says why.")
        for notice in said:
            print(notice)
        if kept:
            print(f"The table that was edited is kept as {kept}.")
        print(f"Results: {out / PAGE} and {out / TABLE}")
