"""Learn background sound, then tell held-out background from the same with an event mixed in at equal power."""

import argparse
import tempfile
from pathlib import Path

import librosa
import numpy as np
import soundfile
from common import show
from pandas import DataFrame

from anomalib_tiae import SoundFolder
from anomalib_tiae.data.sound import SAMPLE_RATE
from anomalib_tiae.jobs.configuration import configure
from anomalib_tiae.research.case import run_case

HELD_OUT_SHARE = 0.3
CONTENDERS = {
    "glo, pixels": ("glo", ["backbone=null"]),
    "tiae, pixels": ("tiae", ["backbone=null"]),
    "glo": ("glo", []),
    "tiae": ("tiae", []),
}


def split_by_recording(folder, random):
    """Clips are named FOLD-RECORDING-TAKE, as in ESC-50. Those of one recording stay on one side."""
    recording_of = {clip: clip.name.split("-")[1] for clip in sorted(folder.iterdir())}
    recordings = random.permutation(sorted(set(recording_of.values())))
    held_out = recordings[: round(HELD_OUT_SHARE * len(recordings))]
    return [[clip for clip, name in recording_of.items() if (name in held_out) == side] for side in (False, True)]


def load(clip):
    return librosa.load(clip, sr=SAMPLE_RATE)[0]


def draw_event(events, random, length):
    """A clip from the folder `events`, or else a steady tone between 200 and 3,000 Hz, with two overtones."""
    if events:
        return np.resize(load(random.choice(sorted(events.iterdir()))), length)
    pitch = 200 * 15 ** random.random()
    return sum(librosa.tone(pitch * number, sr=SAMPLE_RATE, length=length) / number for number in (1, 2, 3))


def write_folders(backgrounds, events, root, seed):
    def save(folder, clip, samples):
        (root / folder).mkdir(exist_ok=True)
        soundfile.write(root / folder / f"{clip.stem}.wav", samples, SAMPLE_RATE, "FLOAT")

    random = np.random.default_rng(seed)
    for folder in backgrounds:
        train, test = split_by_recording(folder, random)
        for clip in train:
            save("train", clip, load(clip))
        for clip in test:
            background = load(clip)
            event = draw_event(events, random, len(background))
            save("good", clip, background)
            # The mix has the background's power, so that loudness alone gives nothing away.
            save("bad", clip, (background + event * background.std() / event.std()) / 2**0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backgrounds", type=Path, nargs="+")
    parser.add_argument("--events", type=Path, help="a folder of clips; default: synthetic steady tones")
    parser.add_argument("--models", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    aurocs = {name: {} for name in options.models}
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            write_folders(options.backgrounds, options.events, root, seed)
            for name in options.models:
                model_name, settings = CONTENDERS[name]
                model, flags = configure(model_name, None, [*settings, "contamination=0", f"seed={seed}"])
                data = SoundFolder(root / "train", root / "good", root / "bad")
                aurocs[name][seed] = run_case(model, data, flags, root / name)["auroc"]
    table = DataFrame(aurocs).T
    show("AUROC by seed", table.assign(mean=table.mean(axis=1)))


if __name__ == "__main__":
    main()
