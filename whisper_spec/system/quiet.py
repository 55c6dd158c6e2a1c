"""Loading with transformers, without its output."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """No progress bar or loading report, and the caller's settings afterwards."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    previous_hook = logging.set_tqdm_hook(_hidden_bar)
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous_hook)
        logging.set_verbosity(verbosity)


def _hidden_bar(new_bar: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return new_bar(*arguments, **keywords | {"disable": True})
