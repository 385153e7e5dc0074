"""Find the input files in folders."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from anomalib_tiae.errors import InputError

# Formats that OpenCV may not decode are listed too: they get an `error` row rather than going unseen.
PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".dib", ".tif", ".tiff", ".webp", ".gif"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".pfm", ".jp2", ".avif", ".heic", ".heif", ".exr", ".jxl"),
)
RESULTS_MARKER = ".anomalib-tiae-results"
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information", ".Trashes")


def is_system_file(path: Path) -> bool:
    return path.name.startswith("._")


def make_results_folder(folder: Path) -> None:
    """Create `folder` with a mark that keeps its pictures from ever being read as input."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RESULTS_MARKER).touch()


def find_files(paths: Sequence[Path], suffixes: Collection[str] = PICTURE_SUFFIXES) -> list[Path]:
    """The named files, and those with one of `suffixes` anywhere below the named folders. Absolute and sorted."""
    found: set[Path] = set()
    for path in map(absolute, paths):
        if path.is_dir():
            found.update(file for file in _walk(path, frozenset()) if file.suffix.lower() in suffixes)
        elif not path.exists():
            raise InputError(f"{path} does not exist.")
        elif not is_system_file(path):
            found.add(path)
    if not found:
        kinds = " ".join(sorted(suffixes))
        raise InputError(f"No files to read in {', '.join(map(str, paths))}. Looked for: {kinds}")
    return sorted(found)


def absolute(path: Path | str) -> Path:
    """Unlike `Path.resolve`, this keeps links under the names that the user sees."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors or (folder / RESULTS_MARKER).exists():  # a link that loops, or earlier results
        return
    with os.scandir(folder) as listing:
        entries = [(Path(entry.path), entry.is_dir()) for entry in listing]
    for path, is_folder in entries:
        if is_folder and path.name not in _SYSTEM_FOLDERS:
            yield from _walk(path, ancestors | {real})
        elif not is_folder and not is_system_file(path):
            yield path
