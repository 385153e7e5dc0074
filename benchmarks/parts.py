"""A set of parts in the MVTec AD layout, and contaminated copies of its training folder."""

import random
import shutil
from pathlib import Path

BAD_PREFIX = "bad_"


def test_files(parts: Path) -> list[Path]:
    return sorted((parts / "test").glob("*/*"))


def is_defective(file: Path) -> bool:
    return file.parent.name != "good"


def mask_file(file: Path) -> Path:
    return file.parents[2] / "ground_truth" / file.parent.name / f"{file.stem}_mask.png"


def copy_training_folder(parts: Path, folder: Path, bad_share: float, seed: int) -> list[Path]:
    """Fill `folder` with the good pictures and enough test defects to make up `bad_share`. Return those defects."""
    shutil.copytree(parts / "train" / "good", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    count = round(len(list(folder.iterdir())) * bad_share / (1 - bad_share))
    copied = random.Random(seed).sample([file for file in test_files(parts) if is_defective(file)], count)
    for file in copied:
        shutil.copyfile(file, folder / f"{BAD_PREFIX}{file.parent.name}_{file.name}")
    return copied
