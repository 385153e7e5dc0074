"""Build a model from a config file and KEY=VALUE arguments."""

import difflib
import inspect
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser
from lightning.pytorch import Trainer
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from anomalib_tiae import Glo, Tiae
from anomalib_tiae.errors import InputError

_MODELS = {"tiae": Tiae, "glo": Glo}
_NOT_SETTINGS = {"evaluator", "visualizer"}


def configure(
    name: str | None, config: Path | None, overrides: list[str], fallback: dict[str, Any] | None = None
) -> tuple[Any, dict[str, Any]]:
    """The model and the trainer's flags. The file is one for `anomalib train`, or just the model's arguments."""
    stored = _load(config) if config else {}
    is_anomalib_config = bool(stored.keys() & {"model", "trainer", "data"})
    section = (stored.get("model") or {}) if is_anomalib_config else stored
    section = {"class_path": section} if isinstance(section, str) else _mapping(section, "model")
    stored_name = str(section.pop("class_path", name or "tiae")).rpartition(".")[2].lower()
    if stored_name not in _MODELS or name not in (None, stored_name):
        raise InputError(f"{config} is for the model {stored_name}, not {name or 'tiae or glo'}.")
    for override in overrides:
        if "=" not in override:
            raise InputError(f"{override!r} is not a setting; write KEY=VALUE, such as contamination=0.")
    arguments = (fallback or {}) | _mapping(section.pop("init_args", None) or {}, "init_args") | section
    try:
        arguments = OmegaConf.to_container(OmegaConf.merge(arguments, OmegaConf.from_dotlist(overrides)))  # type: ignore[assignment]
    except (OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(f"The settings cannot be read: {_one_line(error)}") from None
    flags = _checked(Trainer, _mapping(stored.get("trainer") or {}, "trainer"), {"callbacks", "default_root_dir"})
    model_class = _MODELS[stored_name]
    return model_class(**_checked(model_class, arguments, _NOT_SETTINGS), visualizer=False), flags


def _load(config: Path) -> dict[str, Any]:
    try:
        with config.open("rb") as stream:  # given bytes, the YAML parser reads the byte-order mark itself
            return _mapping(OmegaConf.to_container(OmegaConf.load(stream)), str(config))
    except (OSError, OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(f"{config} cannot be read: {_one_line(error)}") from None


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must hold `key: value` lines.")
    return value


def _checked(target: type, arguments: dict[str, Any], hidden: set[str]) -> dict[str, Any]:
    """The arguments, checked against the constructor's names and types just as anomalib's command line does."""
    known = set(inspect.signature(target).parameters) - hidden
    for key in arguments.keys() - known:
        guess = difflib.get_close_matches(str(key), known, 1)
        hint = f"did you mean {guess[0]}?" if guess else f"use one of {', '.join(sorted(known))}."
        raise InputError(f"There is no setting {key!r}; {hint}")
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(target, skip={*(known | hidden) - arguments.keys()}, fail_untyped=False)
    for key, value in arguments.items():
        try:
            arguments[key] = parser.parse_object({key: value})[key]
        except ArgumentError:
            wanted = inspect.signature(target).parameters[key].annotation
            raise InputError(f"{key} is {value!r}; use a value of type {wanted}.") from None
    return arguments


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
