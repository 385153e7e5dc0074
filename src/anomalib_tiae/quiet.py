"""Keep libraries' running commentary away from the user."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quietly(up_to: int = logging.INFO) -> Iterator[None]:
    previous = logging.root.manager.disable
    logging.disable(max(previous, up_to))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
