"""The `anomalib-tiae` command. Each job is imported when it runs, so that `inspect` starts fast and without torch."""

import argparse
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path

from anomalib_tiae.errors import InputError

OK, SUSPECTS, FAILED, UNREADABLE = 0, 1, 2, 3


def _fit(arguments: argparse.Namespace) -> int:
    from anomalib_tiae.jobs.fit import fit

    settings = arguments.model, arguments.config, arguments.settings
    fit(arguments.folder, arguments.out, *settings, arguments.confirmed, arguments.int8)
    return OK


def _inspect(arguments: argparse.Namespace) -> int:
    from anomalib_tiae.deploy.inspector import Inspector
    from anomalib_tiae.jobs.inspect import inspect

    rates = arguments.false_alarm_rate, arguments.review_rate
    inspector = Inspector(arguments.model, arguments.device, arguments.threads, *rates)
    counts = inspect(inspector, arguments.paths, arguments.out, arguments.overlays, arguments.masks)
    return UNREADABLE if counts["error"] else SUSPECTS if counts["reject"] or counts["review"] else OK


def _demo(arguments: argparse.Namespace) -> int:
    from anomalib_tiae.jobs.demo import demo

    demo(arguments.out, arguments.settings)
    return OK


def _protocol(arguments: argparse.Namespace) -> int:
    from anomalib_tiae.research.study import Study

    Study(**{key: value for key, value in vars(arguments).items() if key != "run"}).run()
    return OK


def _fit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the pictures; subfolders are read too")
    _model_arguments(parser)
    parser.add_argument("--confirmed", type=Path, metavar="CSV", help="a scores.csv with good or bad under `confirmed`")
    parser.add_argument("--int8", action="store_true", help="quantise the export, if its verdicts stay the same")


def _model_arguments(parser: argparse.ArgumentParser) -> None:
    _settings_argument(parser)
    _out_argument(parser)
    parser.add_argument("--model", choices=["tiae", "glo"], help="default: tiae")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")


def _settings_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", nargs="*", default=[], metavar="KEY=VALUE", help="such as contamination=0")


def _out_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the results go")


def _inspect_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 all pass, 1 some review or reject, 2 the command failed, 3 some files unreadable."
    parser.add_argument("model", type=Path, help="model.xml or model.ckpt")
    parser.add_argument("paths", type=Path, nargs="+", metavar="path", help="pictures and folders")
    _out_argument(parser)
    parser.add_argument("--false-alarm-rate", type=float, metavar="R", help="share of good parts to reject")
    parser.add_argument("--review-rate", type=float, metavar="R", help="further share to send to review")
    parser.add_argument("--overlays", action="store_true", help="write each picture with its heat map")
    parser.add_argument("--masks", action="store_true", help="write each picture's defect mask")
    parser.add_argument("--device", default="CPU", help="default: CPU")
    parser.add_argument("--threads", type=int, help="default: every core")


def _demo_arguments(parser: argparse.ArgumentParser) -> None:
    _settings_argument(parser)
    parser.add_argument("--out", type=Path, default=Path("tiae-demo"), metavar="DIR", help="default: tiae-demo")


def _protocol_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("protocol", choices=["outliers", "1", "2"], help="TIAE's protocol, or one of GLO's two")
    parser.add_argument("dataset", help="a set's name, a folder of class folders, or an .npz file")
    _model_arguments(parser)
    parser.add_argument("--root", type=Path, help="where named sets are kept")
    parser.add_argument("--download", action="store_true", help="let torchvision fetch a named set")
    parser.add_argument("--published", metavar="NAME", help="the set whose published figures go beside a file's")
    parser.add_argument("--classes", type=int, nargs="+", metavar="N", help="default: all")
    parser.add_argument("--ratios", type=float, nargs="+", default=[0.1], metavar="R", help="shares of outliers")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], metavar="N")
    parser.add_argument("--limit", type=int, metavar="N", help="use at most this many pictures of the normal class")
    parser.add_argument("--test-limit", type=int, metavar="N", help="and this many test pictures, in protocol 2")
    parser.add_argument("--unpaced", action="store_true", help="also run each case without self-pacing")


_COMMANDS = {
    "fit": ("learn from an unsorted folder, and rank its suspects", _fit_arguments, _fit),
    "inspect": ("judge pictures with a trained model", _inspect_arguments, _inspect),
    "demo": ("run fit and inspect on synthetic parts", _demo_arguments, _demo),
    "protocol": ("run a paper's protocol, and print its table", _protocol_arguments, _protocol),
}


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="anomalib-tiae", description="Find the bad parts in unsorted pictures.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, add_arguments, run) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        add_arguments(command)
        command.set_defaults(run=run)
    # Intermixed parsing lets KEY=VALUE follow the options, but argparse offers it only below the subcommand.
    if words and words[0] in commands.choices:
        return commands.choices[words[0]].parse_intermixed_args(words[1:])
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if words is None else words)
    if hasattr(sys.stdout, "reconfigure"):  # a console's code page may lack the letters of a file name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # anomalib's imports raise several
            return arguments.run(arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED
    except Exception:  # Python's own status for a crash is 1, which here would mean that the pictures were judged
        traceback.print_exc()
        return FAILED
