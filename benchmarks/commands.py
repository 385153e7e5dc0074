"""Wall time and peak memory of each command on synthetic parts, with a small spot in one picture to be found."""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
from common import show
from pandas import DataFrame

from anomalib_tiae import Inspector
from anomalib_tiae.data.synthetic import draw_part
from anomalib_tiae.report.heat_map import write_png

SPOT = 12  # pixels across
DISTINCT_NEW_PARTS = 200  # any more are links to these


def picture(seed, width, height):
    """A strip of parts, each as large as the picture's shorter side."""
    count = max(1, width // height)
    strip = np.hstack([draw_part(seed * count + place) for place in range(count)])
    return cv2.resize(strip, (width, height), interpolation=cv2.INTER_CUBIC)


def write_folders(training, inspected, width, height):
    for number in range(training):
        write_png(Path(f"parts/{number}.png"), picture(number, width, height))
    for number in range(inspected):
        if number < DISTINCT_NEW_PARTS:
            write_png(Path(f"new/{number}.png"), picture(training + number, width, height))
        else:
            os.link(f"new/{number % DISTINCT_NEW_PARTS}.png", f"new/{number}.png")
    on_the_metal = (round(0.68 * min(width, height)), height // 2)
    write_png(Path("spot.png"), cv2.circle(picture(training, width, height), on_the_metal, SPOT // 2, 40, -1))


def commands(model, settings, threads):
    flags = " ".join(f"--model.{setting}" for setting in settings)
    data, stored = "--data anomalib_tiae.UnsortedFolder --data.root", f"--model {model} --ckpt_path fit/model.ckpt"
    return {
        "fit": f"anomalib-tiae fit parts --out fit --model {model} {' '.join(settings)}",
        "inspect": f"anomalib-tiae inspect fit/model.xml new --out inspected --threads {threads}",
        "inspect-spot": f"anomalib-tiae inspect fit/model.xml spot.png --out inspect-spot --threads {threads}",
        "inspect-spot-ckpt": "anomalib-tiae inspect fit/model.ckpt spot.png --out inspect-spot-ckpt",
        "train": f"anomalib train --model {model} {flags} {data} parts",
        "predict": f"anomalib predict {stored} --data new",
        "export": f"anomalib export {stored} --export_type openvino",
    }


def measure(command, threads):
    program, *words = command.split()
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    with Path("log.txt").open("w") as log:
        start = time.perf_counter()
        child = subprocess.Popen(
            [Path(sys.executable).with_name(program), *words], stdout=log, stderr=log, env=environment
        )
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) > (words[0] == "inspect"):  # 1 means that it found suspects
        sys.exit(Path("log.txt").read_text())
    return {"seconds": time.perf_counter() - start, "peak GiB": usage.ru_maxrss / 2**20}


def milliseconds_a_picture(threads):
    """The exported model alone, then `Inspector` on a frame in memory and on a file."""
    inspector, frame = Inspector("fit/model.xml", threads=threads), cv2.imread("new/0.png", cv2.IMREAD_GRAYSCALE)
    ready = inspector.card.white_levels.to_unit_rgb(frame)
    calls = {"bare": lambda: inspector._runtime(ready), "frame": lambda: inspector(frame)}
    calls["file"] = lambda: inspector("new/0.png")
    times, end = {name: [] for name in calls}, time.perf_counter() + 10
    while time.perf_counter() < end:
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: round(float(np.median(ms)), 1) for name, ms in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--model", default="tiae")
    parser.add_argument("--training", type=int, default=45, help="pictures to learn from")
    parser.add_argument("--inspected", type=int, default=200, help="pictures to inspect and predict")
    parser.add_argument("--size", type=int, nargs=2, default=[256, 256], metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--only", nargs="*", help="the commands to run after fit")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_folders(options.training, options.inspected, *options.size)
        rows = {
            name: measure(command, options.threads)
            for name, command in commands(options.model, options.settings, options.threads).items()
            if options.only is None or name in ("fit", *options.only)
        }
        show("Commands", DataFrame(rows).T, 2)
        print("Milliseconds a picture:", milliseconds_a_picture(options.threads))
        for file in sorted([Path("fit/model.bin"), *Path().glob("*/report.html")]):
            print(f"{file}: {file.stat().st_size / 1e6:.2f} MB")
        for table in sorted(Path().glob("inspect*/scores.csv")):
            found = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
            rejected = sum(row["verdict"] == "reject" for row in found)
            print(f"{table.parent}: {rejected} of {len(found)} rejected, top score {found[0]['score']}")


if __name__ == "__main__":
    main()
