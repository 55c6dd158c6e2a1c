"""The Hugging Face hub's client: fetching one file, and saying why that failed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from whisper_spec.checkpoints.catalog import ModelName
from whisper_spec.errors import ModelError, first_line

_is_offline = ContextVar("is_offline", default=False)


class DownloadError(ModelError):
    """The hub refused a file, or could not be reached."""

    is_absent = False  # it answered 404
    fact = ""  # the message without its advice, which is for a checkpoint


def _client() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the hub's client is imported
    import huggingface_hub.constants

    return huggingface_hub


@contextmanager
def offline() -> Iterator[None]:
    """Models that load inside it use only what is on disk."""
    token = _is_offline.set(True)
    try:
        yield
    finally:
        _is_offline.reset(token)


def cache_folder(name: ModelName) -> Path:
    """The model's folder in the hub's cache, which holds `refs/REVISION` and `snapshots/COMMIT`."""
    return Path(_client().constants.HF_HUB_CACHE) / f"models/{name.hub_id}".replace("/", "--")


def download(name: ModelName, filename: str, revision: str | None, local_dir: Path | None) -> Path:
    """Files are fetched one by one, because a mirror may serve them and yet refuse to list them."""
    try:
        path = _client().hf_hub_download(
            name.hub_id, filename, revision=revision, local_dir=local_dir, local_files_only=_is_offline.get()
        )
    except Exception as error:  # the hub's client lets errors of its HTTP library through
        fact, advice = _why_not_fetched(name, filename, error)
        failure = DownloadError(f"{fact}. {advice}")
        failure.fact = fact
        failure.is_absent = _http_status(error) == 404
        raise failure from error
    return Path(path)


def _why_not_fetched(name: ModelName, filename: str, error: Exception) -> tuple[str, str]:
    """What happened, and what to do."""
    host = urlsplit(_client().constants.ENDPOINT).netloc.rpartition("@")[2]  # without any password
    status = _http_status(error)
    if status not in (401, 403, 404):
        return (
            f"{name.label} is not cached and cannot be downloaded from {host} ({first_line(error.__cause__ or error)})",
            "Connect to the network once, or give a folder that holds the model.",
        )
    if filename != "config.json":  # which is fetched first
        return (
            f"{host} refused {filename} of {name.hub_id} (HTTP {status})",
            "Try again, or give a folder that holds it.",
        )
    if name.revision:
        return (
            f"{host} does not offer {name.hub_id} at the revision {name.revision} (HTTP {status})",
            "Check the name and the branch, tag or commit, or run `hf auth login` if the model is private.",
        )
    return (
        f"{host} does not offer {name.hub_id} (HTTP {status}), and there is no such folder",
        "Check the name, or run `hf auth login` if the model is private.",
    )


def _http_status(error: Exception) -> int | None:
    for cause in (error, error.__cause__):
        response = getattr(cause, "response", None)
        if response is not None:
            return int(response.status_code)
    return None
