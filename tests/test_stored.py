"""Models stored in each format version still open and score the same.

`python tests/test_stored.py` writes the current version's archive. Earlier archives are never rewritten.
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
import timm
import torch
from helpers import train

from anomalib_tiae import Inspector, UnsortedFolder
from anomalib_tiae.data.synthetic import draw_part, write_parts
from anomalib_tiae.deploy.card import FORMAT_VERSION

STORED = Path(__file__).resolve().parent / "stored"
PART = draw_part(500, "chip")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_models_score_as_they_did(version, tmp_path):
    shutil.unpack_archive(STORED / f"version{version}.tar.xz", tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert len(scores) == 5
    for name, expected in scores.items():
        assert Inspector(tmp_path / name)(PART).score == pytest.approx(expected, abs=1e-3)


def write_archive():
    """Tiny models on synthetic parts. The backbone's weights are random."""
    write_parts(Path("parts"), good=12, bad=0)
    torch.save(timm.create_model("test_resnet").state_dict(), "random.pt")
    features = {"backbone": "test_resnet", "backbone_weights": "random.pt"}
    tiny = {
        "tiae-features": features | {"memory_size": 32},
        "glo-features": features | {"width": 4, "latent_size": 4},
        "tiae-pixels": {"width": 2},
        "glo-pixels": {"width": 2, "latent_size": 4},
    }
    (archive := Path("archive")).mkdir()
    for variant, arguments in tiny.items():
        data = UnsortedFolder("parts")
        data.files = {name: Path("parts", name) for name in data.files}  # no path of this machine is stored
        model, engine = train(data, ".", variant, image_size=32, **arguments)
        engine.trainer.save_checkpoint(archive / f"{variant}.ckpt", weights_only=True)
        if variant == "tiae-features":
            shutil.copytree(engine.export(model, "openvino").parent, archive, dirs_exist_ok=True)
    scores = {file.name: Inspector(file)(PART).score for file in sorted(archive.iterdir()) if file.suffix != ".bin"}
    (archive / "scores.json").write_text(json.dumps(scores))
    shutil.make_archive(STORED / f"version{FORMAT_VERSION}", "xztar", archive)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_archive()
