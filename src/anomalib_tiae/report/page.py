"""Write `report.html`. Its size does not grow with the number of pictures."""

import base64
import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from anomalib_tiae.calibration import REJECT_SCORE, Calibration
from anomalib_tiae.data.reader import read_pixels
from anomalib_tiae.deploy.card import ModelCard
from anomalib_tiae.deploy.result import Result
from anomalib_tiae.errors import InputError
from anomalib_tiae.report.heat_map import displayable, overlay, shrunk
from anomalib_tiae.report.table import Row, printable
from anomalib_tiae.threads import map_ahead

_MOST_PREVIEWS, _MOST_PASSING_PREVIEWS, _MOST_UNREADABLE = 48, 6, 200
_PREVIEW_SIDE = 288
_SLIDER_STEPS = 1000


@dataclass
class Previews:
    """Keeps small heat maps of the highest scores so far."""

    _heap: list[tuple[float, str, Path, np.ndarray]] = field(default_factory=list)

    def offer(self, name: str, file: Path, result: Result) -> None:
        is_full = len(self._heap) == _MOST_PREVIEWS
        if result.anomaly_map is not None and not (is_full and result.score <= self._heap[0][0]):
            entry = (result.score, name, file, shrunk(result.anomaly_map, _PREVIEW_SIDE))
            (heapq.heapreplace if is_full else heapq.heappush)(self._heap, entry)

    def by_name(self) -> dict[str, tuple[Path, np.ndarray]]:
        return {name: (file, anomaly_map) for _, name, file, anomaly_map in self._heap}


@dataclass(frozen=True)
class Page:
    title: str
    rows: list[Row]  # ranked
    previews: Previews
    card: ModelCard
    calibration: Calibration
    confirmed: Mapping[str, str]
    notices: list[str]
    method: str = ""

    def write(self, path: Path, table_checksum: str = "") -> None:
        """The checksum lets a later run tell whether the table has been edited."""
        loader = jinja2.PackageLoader(__package__, "")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
        scores = np.array([row.score for row in self.rows if row.verdict != "error"])
        unreadable = [row for row in self.rows if row.verdict == "error"]
        html = template.render(
            page=self,
            table_checksum=table_checksum,
            counts=Counter(row.verdict for row in self.rows),
            cards=self._cards(),
            distribution=_distribution(scores, self.calibration),
            unreadable=unreadable[:_MOST_UNREADABLE],
            settings=self._settings(),
        )
        path.write_text(printable(html), encoding="utf-8")

    def _cards(self) -> list[dict[str, Any]]:
        kept = self.previews.by_name()
        shown = [row for row in self.rows if row.name in kept]
        suspects = sum(row.verdict != "pass" for row in shown)

        def card(row: Row) -> dict[str, Any]:
            file, anomaly_map = kept[row.name]
            try:
                picture = displayable(shrunk(read_pixels(file), _PREVIEW_SIDE), self.card.white_levels)
            except InputError:  # the line has moved the file on since it was scored
                picture = np.zeros((*anomaly_map.shape, 3), np.uint8)
            heat = overlay(picture, anomaly_map, self.calibration)
            return {"row": row, "picture": _data_url(picture), "heat": _data_url(heat)}

        return list(map_ahead(card, shown[: suspects + _MOST_PASSING_PREVIEWS]))

    def _settings(self) -> dict[str, Any]:
        stored = self.card.settings
        own = ("latent_size",) if self.card.model == "Glo" else ("restorer", "transformations")
        settings = {
            "model": self.card.model,
            "working size": "{1} x {0}".format(*self.card.working_size),
            "false_alarm_rate": f"{self.calibration.false_alarm_rate:.2%}",
            "review_rate": f"{self.calibration.review_rate:.2%}",
            "threshold set on": f"{self.calibration.picture_count} distinct training pictures",
            "backbone": stored["backbone"] or "none (pixels)",
            **{name: stored[name] for name in ("preset", "level", "contamination", "pacing", *own, "epochs", "seed")},
            "threshold_from": stored["threshold_from"],
            "white_level": f"{self.card.white_levels.integer:g} (16-bit), {self.card.white_levels.floating:g} (float)",
            "region_mask": stored["region_mask"] and Path(stored["region_mask"]).name,
        }
        return {name: ", ".join(v) if isinstance(v, list) else v for name, v in settings.items() if v is not None}


def _distribution(scores: np.ndarray, calibration: Calibration) -> dict[str, Any]:
    """How many pictures, and what share of good parts, lie above each step of the slider."""
    steps = np.arange(_SLIDER_STEPS + 1) / _SLIDER_STEPS
    above = len(scores) - np.searchsorted(np.sort(scores), steps, side="right")
    errors = calibration.threshold * steps / np.maximum(1 - steps, 1e-9)
    good_above = 1 - np.searchsorted(calibration.quantiles, errors, side="right") / len(calibration.quantiles)
    landmarks = np.append(scores, [calibration.review_score, REJECT_SCORE])
    return {
        "above": above.tolist(),
        "goodAbove": good_above.round(4).tolist(),
        "leastRate": 1 / (calibration.picture_count + 1),
        "first": max(0, int(landmarks.min() * _SLIDER_STEPS) - 10),
        "last": min(_SLIDER_STEPS, int(landmarks.max() * _SLIDER_STEPS) + 10),
        "review": calibration.review_score,
        "reject": REJECT_SCORE,
    }


def _data_url(picture: np.ndarray) -> str:
    encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 82])[1]
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()
