import json
import pickle

import numpy as np
import pytest
import scipy.io
import torch
from helpers import train, write_idx_set

from anomalib_tiae import InputError, Inspector, OneClassProtocol, OutlierProtocol
from anomalib_tiae.cli import main
from anomalib_tiae.data.class_sets import load_class_set
from anomalib_tiae.report.heat_map import write_png
from anomalib_tiae.research.case import ranking_metrics

RANDOM = np.random.default_rng(0)
COLOUR = RANDOM.integers(0, 255, (6, 32, 32, 3), "u1")
LABELS = [0, 1, 2, 0, 1, 2]


@pytest.fixture
def bars(tmp_path):
    """Three classes of 45 + 15 pictures: a bar at the top, at the left, or at the bottom."""
    classes = np.arange(180) % 3
    pictures = RANDOM.integers(0, 40, (180, 28, 28), "u1")
    for picture, turns in zip(pictures, classes, strict=True):
        np.rot90(picture, -turns)[2 : RANDOM.integers(8, 12), RANDOM.integers(2, 6) : 24] = 255
    np.savez(
        tmp_path / "bars.npz",
        x_train=pictures[:135],
        y_train=classes[:135],
        x_test=pictures[135:],
        y_test=classes[135:],
    )
    return str(tmp_path / "bars.npz")


def split(data):
    data.setup()
    return set(data.train_data.numbers), set(data.test_data.numbers), sum(data.test_data.labels)


def test_the_outlier_protocol_scores_the_pooled_set_that_it_learns(bars):
    data = OutlierProtocol(bars, normal_class=1, ratio=0.2)
    train, test, outliers = split(data)
    assert train == test and (len(train), outliers) == (75, 15)
    assert data.train_data[0].gt_label is None and data.train_data[0].image.shape == (3, 32, 32)


def test_glos_protocols(bars):
    train, test, novel = split(OneClassProtocol(bars, 2, protocol=1))
    assert (len(train), len(test), novel) == (48, 24, 12) and not train & test and all(n % 3 == 2 for n in train)
    assert split(OneClassProtocol(bars, 2, protocol=2)) == (set(range(2, 135, 3)), set(range(135, 180)), 30)
    with pytest.raises(InputError, match="from 0 to 2"):
        split(OneClassProtocol(bars, 3))


@pytest.mark.parametrize(("name", "folder"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")])
def test_idx_sets(name, folder, tmp_path):
    digits = COLOUR[:, :28, :28, 0]
    write_idx_set(tmp_path / folder, digits, LABELS)
    loaded = load_class_set(name, tmp_path)
    assert np.array_equal(loaded.pictures[loaded.is_test], digits) and loaded.classes.tolist() == LABELS * 2


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "svhn"])
def test_colour_sets(name, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="is not under"):
        load_class_set(name, tmp_path)
    for module in ("cifar", "svhn"):  # torchvision knows the real files' checksums
        monkeypatch.setattr(f"torchvision.datasets.{module}.check_integrity", lambda *_: True)
    rows = {"data": COLOUR.transpose(0, 3, 1, 2).reshape(6, -1)}
    files = {f"cifar-10-batches-py/data_batch_{n}": rows | {"labels": LABELS} for n in range(1, 6)} | {
        "cifar-10-batches-py/test_batch": rows | {"labels": LABELS},
        "cifar-10-batches-py/batches.meta": {"label_names": ["a", "b", "c"]},
        "cifar-100-python/train": rows | {"fine_labels": list(range(6)), "coarse_labels": LABELS},
        "cifar-100-python/test": rows | {"fine_labels": list(range(6)), "coarse_labels": LABELS},
        "cifar-100-python/meta": {"fine_label_names": list("abcdef")},
    }
    for file, content in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(pickle.dumps(content))
    scipy.io.savemat(tmp_path / "train_32x32.mat", {"X": COLOUR.transpose(1, 2, 3, 0), "y": [[10], [1], [2]] * 2})
    loaded = load_class_set(name, tmp_path)
    assert np.array_equal(loaded.pictures[:6], COLOUR) and loaded.classes[:6].tolist() == LABELS


def test_coil_and_class_folders(tmp_path):
    for number in (1, 2, 10):
        write_png(tmp_path / f"coil-100/obj{number}__5.png", COLOUR[0])
    coil = load_class_set("coil100", tmp_path)
    assert [path[-11:] for path in coil.pictures[coil.classes == 2]] == ["bj10__5.png"]
    for name in ("train/cat/a", "train/dog/b", "test/dog/c"):
        write_png(tmp_path / f"pets/{name}.png", COLOUR[0])
    pets = load_class_set("pets")
    assert (pets.classes.tolist(), pets.is_test.tolist()) == ([0, 1, 1], [False, False, True])


def test_aupr_in_and_out_swap_the_positive_class():
    measured = ranking_metrics(torch.tensor([0.1, 0.2, 0.3, 0.4, 0.5]), torch.tensor([0, 0, 1, 0, 1]).bool())
    assert measured["auroc"] == pytest.approx(100 * 5 / 6)
    assert measured["aupr_out"] == pytest.approx(100 * (1 + 2 / 3) / 2)
    assert measured["aupr_in"] == pytest.approx(100 * (1 + 1 + 3 / 4) / 3)


@pytest.mark.parametrize(
    ("words", "figures"),
    [
        ("outliers --unpaced --ratios 0.1 0.2", ["auroc_against_ratio", "auroc_over_epochs", "*_restorations"]),
        ("2 --model glo latent_size=64", ["loss", "*_latents", "*_restorations"]),
    ],
)
def test_a_study_measures_draws_and_resumes(words, figures, bars, tmp_path, capsys):
    protocol, *options = words.split()
    small = ["backbone=null", "width=8", "epochs=4", "least_steps=60", "--published", "mnist", "--classes", "0"]
    command = ["protocol", protocol, bars, "--out", "out", *small, *options]
    assert main(command) == 0
    printed, cases = capsys.readouterr().out, sorted((tmp_path / "out/cases").glob("*.json"))
    assert ("85.18" if protocol == "outliers" else "98.3") in printed
    assert max(json.loads(case.read_text())["auroc"] for case in cases) > 90
    assert all(list((tmp_path / "out").rglob(f"{name}.png")) for name in figures)
    assert main(command) == 0 and capsys.readouterr().out == printed  # with the same times, so nothing ran again


@pytest.mark.parametrize("model", ["tiae", "glo"])
def test_the_paper_presets_and_the_image_level_train(model, bars, tmp_path):
    for out, words in (
        ("paper", "preset=paper width=4 epochs=2"),
        ("backbone", "backbone=resnet18.tv_in1k image_size=64"),
    ):
        assert (
            main(["protocol", "outliers", bars, "--out", out, "--model", model, *words.split(), "--classes", "0"]) == 0
        )
    (paper,), (backbone,) = (
        [json.loads(f.read_text()) for f in tmp_path.glob(f"{out}/*/*.json")] for out in ("paper", "backbone")
    )
    assert paper["losses"][1] < paper["losses"][0]
    assert backbone["auroc"] > 80


def test_the_chooser_finds_wrong_pictures_and_exports(bars, tmp_path):
    data = OutlierProtocol(bars)
    model, engine = train(data, tmp_path, "tiae-pixels", level="image", image_size=32, batch_size=24, least_steps=150)
    assert model.settings.restorer == "chooser"
    assert engine.test(model, datamodule=data)[0]["image_AUROC"] > 0.95
    picture = data.test_data[data.test_data.labels.index(1)].image
    found = Inspector(engine.export(model, "openvino"))(picture[0].numpy())
    assert found.score == pytest.approx(model.eval()(picture[None]).pred_score.item(), abs=0.002)
