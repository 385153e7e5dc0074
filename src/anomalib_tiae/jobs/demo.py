"""`anomalib-tiae demo`."""

from pathlib import Path

from anomalib_tiae.data.synthetic import write_parts
from anomalib_tiae.deploy.inspector import Inspector
from anomalib_tiae.errors import InputError
from anomalib_tiae.jobs.fit import fit
from anomalib_tiae.jobs.inspect import inspect

_MARKER = ".anomalib-tiae-demo"


def demo(out: Path, overrides: list[str]) -> None:
    if out.exists() and any(out.iterdir()) and not (out / _MARKER).exists():
        raise InputError(f"{out} is not empty; choose another --out.")
    unsorted, new_parts = out / "unsorted", out / "new_parts"
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    write_parts(unsorted, good=108, bad=12)
    write_parts(new_parts, good=24, bad=4, first_seed=1000)

    print(f"Drew 120 flanges, 12 of them defective.\n$ anomalib-tiae fit {unsorted} --out {out / 'fit'}")
    fit(unsorted, out / "fit", overrides=overrides)
    model = out / "fit" / "model.xml"
    print(f"\nDrew 28 more, 4 of them defective.\n$ anomalib-tiae inspect {model} {new_parts} --out {out / 'inspect'}")
    inspect(Inspector(model), [new_parts], out / "inspect", overlays=True, masks=False)
