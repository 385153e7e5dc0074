"""The report, in Chromium."""

import shutil

import numpy as np
import pytest
from helpers import read_table
from playwright.sync_api import sync_playwright

from anomalib_tiae import Inspector
from anomalib_tiae.cli import main
from anomalib_tiae.data.synthetic import draw_part
from anomalib_tiae.report.heat_map import write_png
from anomalib_tiae.report.page import Page, Previews
from anomalib_tiae.report.table import Row, ranked


@pytest.fixture
def open_page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        yield lambda path: page.goto(path.as_uri()) and page
    assert not problems


def test_suspects_come_first_and_the_slider_counts_what_it_would_reject(fitted, open_page):
    page, rows = open_page(fitted / "report.html"), read_table(fitted)
    assert page.locator("h2").all_inner_texts() == ["Suspects", "Scores", "Unreadable files", "Settings"]
    assert page.locator("figure .name").all_inner_texts()[:5] == list(rows)[:5]
    picture, heat = (image.bounding_box() for image in page.locator("figure").first.locator("img").all())
    assert picture["y"] == heat["y"] and picture["x"] + picture["width"] <= heat["x"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "without having been learned" in page.inner_text("body") and "resnet18" in page.inner_text("#settings")
    assert float(page.get_attribute("#review-line", "x1")) < float(page.get_attribute("#reject-line", "x1"))

    scores = np.array([float(row["score"]) for row in rows.values()])
    for step in (500, round(np.median(scores) * 1000)):
        page.fill("#threshold", str(step))
        assert f"would reject {(scores > step / 1000).sum()} of these" in page.inner_text("#what-if")


def test_file_names_stay_text(fitted, tmp_path, open_page):
    name = "<img src=x onerror=alert(1)>{{7*7}}&amp;"
    write_png(tmp_path / f"parts/{name}.png", draw_part(500, "chip"))
    (tmp_path / f"parts/{name}.jpg").write_bytes(b"")
    main(["inspect", str(fitted / "model.xml"), "parts", "--out", "out"])
    page = open_page(tmp_path / "out/report.html")
    assert page.inner_text("figure .name") == f"{name}.png" and page.inner_text("#unreadable td") == f"{name}.jpg"
    assert page.locator("img").count() == 2


def test_the_page_stays_small_for_100_000_pictures(fitted, unsorted, tmp_path, open_page):
    inspector, file, previews = Inspector(fitted / "model.xml"), unsorted / "062_chip.png", Previews()
    result = inspector(file)
    rows = [Row(f"{n}.png", result.score, "reject" if n % 10 else "error", "", None, 0, "") for n in range(100_000)]
    for row in rows:
        previews.offer(row.name, file, result)
    Page("Many", ranked(rows), previews, inspector.card, inspector.calibration, {}, []).write(tmp_path / "many.html")
    assert (tmp_path / "many.html").stat().st_size < 3_000_000
    assert "would reject 90000 of these" in open_page(tmp_path / "many.html").inner_text("#what-if")
