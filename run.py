"""Run the demo or the tests from a checkout, after installing what they need into `.venv`.

python run.py demo|test [ARGUMENT ...]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
COMMANDS = {"demo": ("", ["anomalib-tiae", "demo"]), "test": ("[dev]", ["pytest", "--rootdir", str(ROOT)])}


def install(extra: str) -> None:
    stamp, wanted = VENV / f"installed{extra}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {VENV}. This takes a few minutes, once.", flush=True)
    venv.create(VENV, with_pip=True)
    subprocess.run([PROGRAMS / "python", "-m", "pip", "install", "--quiet", "-e", f".{extra}"], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    extra, (program, *arguments) = COMMANDS[sys.argv[1]]
    install(extra)
    sys.exit(subprocess.run([PROGRAMS / program, *arguments, *sys.argv[2:]]).returncode)
