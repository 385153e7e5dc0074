import os

import pytest
from helpers import SMALL_WORDS

from anomalib_tiae.cli import main
from anomalib_tiae.data.synthetic import DEFECTS, draw_part, write_parts
from anomalib_tiae.report.heat_map import write_png


def pytest_configure():
    os.environ["OMP_NUM_THREADS"] = "1"  # for the workers, which share the cores


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    write_parts(folder, good=30, bad=0)
    return folder


@pytest.fixture(scope="session")
def unsorted(tmp_path_factory):
    """60 good parts, then 060_scratch, 061_stain and 062_chip."""
    folder = tmp_path_factory.mktemp("unsorted")
    write_parts(folder, good=60, bad=3)
    return folder


@pytest.fixture(scope="session")
def mvtec(tmp_path_factory):
    """A root with the category `flange` in the MVTec AD layout."""
    root = tmp_path_factory.mktemp("mvtec")
    write_parts(root / "flange/train/good", good=24, bad=0)
    write_parts(root / "flange/test/good", good=4, bad=0, first_seed=100)
    for seed, defect in enumerate(DEFECTS[:3] * 2, 200):
        write_png(root / f"flange/test/bad/{seed}.png", draw_part(seed, defect))
        mask = (draw_part(seed, defect) != draw_part(seed)).astype("uint8") * 255
        write_png(root / f"flange/ground_truth/bad/{seed}_mask.png", mask)
    return root


@pytest.fixture(scope="session")
def fitted(unsorted, tmp_path_factory):
    """The results of `anomalib-tiae fit` on `unsorted`."""
    out = tmp_path_factory.mktemp("fitted")
    assert main(["fit", str(unsorted), "--out", str(out), *SMALL_WORDS]) == 0
    return out
