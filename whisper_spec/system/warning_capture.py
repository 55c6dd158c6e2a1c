"""Keeping our warnings for a reader who does not see the log, and keeping transformers' output out of it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from whisper_spec.errors import WhisperSpecWarning


@contextmanager
def collecting_warnings(messages: list[str]) -> Iterator[None]:
    """Adds each new one to `messages`, and still shows it. Python's filters are global: one thread at a time."""
    show = warnings.showwarning

    def collect(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, WhisperSpecWarning):
            if str(message) in messages:
                return
            messages.append(str(message))
        show(message, category, *place, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", WhisperSpecWarning)
        warnings.showwarning = collect
        yield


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
