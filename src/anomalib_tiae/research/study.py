"""`anomalib-tiae protocol`: run a protocol over classes, ratios and seeds."""

import hashlib
import itertools
import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pandas import DataFrame

from anomalib_tiae.data.protocols import OneClassProtocol, OutlierProtocol, cached_class_set
from anomalib_tiae.jobs.configuration import configure
from anomalib_tiae.research.case import run_case
from anomalib_tiae.research.figures import draw_case, draw_curves
from anomalib_tiae.research.published import published_auroc


@dataclass
class Study:
    """Each finished case is a file under `out`, so a study that was interrupted goes on where it stopped."""

    protocol: str
    dataset: str
    out: Path
    model: str | None = None
    config: Path | None = None
    settings: list[str] = field(default_factory=list)
    root: Path | None = None
    download: bool = False
    published: str | None = None
    classes: list[int] | None = None
    ratios: list[float] = field(default_factory=lambda: [0.1])
    seeds: list[int] = field(default_factory=lambda: [0])
    limit: int | None = None
    test_limit: int | None = None
    unpaced: bool = False

    def run(self) -> DataFrame:
        has_ratios = self.protocol == "outliers"
        classes = self.classes or range(cached_class_set(self.dataset, self.root, self.download).class_count)
        grid = itertools.product(
            self.ratios if has_ratios else [0.0], [True, False] if self.unpaced else [True], self.seeds, classes
        )
        (self.out / "cases").mkdir(parents=True, exist_ok=True)
        cases = DataFrame([self._case(*case) for case in grid])
        cases.drop(columns=["losses", "curve"]).to_csv(self.out / "cases.csv", index=False)
        draw_curves(cases, self.out, has_ratios)

        table = cases.groupby(["ratio", "paced"])[["auroc", "aupr_in", "aupr_out", "cpu_seconds"]].mean()
        name = self.published or self.dataset
        table.insert(1, "published", [published_auroc(self.protocol, name, *key) for key in table.index])
        print(f"\nMeans over {len(classes)} classes and {len(self.seeds)} seeds, at the last epoch:")
        print(table.astype(float).round(2).to_string(na_rep="-"), f"\nCases and figures: {self.out}")
        return cases

    def _case(self, ratio: float, paced: bool, seed: int, normal_class: int) -> dict[str, Any]:
        overrides = [*self.settings, f"seed={seed}", *([] if paced else ["contamination=0"])]
        # These protocols look for whole wrong pictures, and GLO's train on normal ones only.
        fallback = {"level": "image"} | ({} if self.protocol == "outliers" else {"contamination": 0})
        model, flags = configure(self.model, self.config, overrides, fallback)
        shared: dict[str, Any] = {"root": self.root, "download": self.download, "limit": self.limit, "seed": seed}
        data: Any
        if self.protocol == "outliers":
            data = OutlierProtocol(self.dataset, normal_class, ratio, **shared)
        else:
            data = OneClassProtocol(
                self.dataset, normal_class, int(self.protocol), test_limit=self.test_limit, **shared
            )

        identity = (self.protocol, self.dataset, self.limit, self.test_limit, model.name, model.settings, flags)
        digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
        stored = self.out / "cases" / f"class{normal_class}_ratio{ratio:g}_seed{seed}_{digest}.json"
        if not stored.exists():
            with tempfile.TemporaryDirectory(dir=self.out) as scratch:
                result = run_case(model, data, flags, Path(scratch))
                draw_case(model.model, data.test_data, stored.with_suffix(""))
                Path(scratch, stored.name).write_text(json.dumps(result))
                Path(scratch, stored.name).replace(stored)
        result = json.loads(stored.read_text())
        print(f"class {normal_class}, ratio {ratio:g}, seed {seed}, paced {paced}: AUROC {result['auroc']:.2f}")
        return {"class": normal_class, "ratio": ratio, "seed": seed, "paced": paced} | result
