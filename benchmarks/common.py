"""The command line and the table that the benchmarks share."""

import argparse
import tempfile
from pathlib import Path


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", type=Path, nargs="+", help="folders in the MVTec AD layout")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "anomalib-tiae-benchmarks"))
    parser.add_argument("--threads", type=int, default=1)
    return parser


def show(title: str, table, decimals: int = 1) -> None:
    print(f"\n{title}\n{table.round(decimals).to_string(na_rep='-')}", flush=True)
