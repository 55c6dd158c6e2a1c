"""The Hugging Face hub's client: fetching one file, and saying why that failed."""

import errno
import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from whisper_spec.checkpoints.catalog import ModelName
from whisper_spec.errors import ModelError, first_line
from whisper_spec.system.memory import is_disk_full

_PATIENCE_SECONDS = 5

_is_offline = ContextVar("is_offline", default=False)
_patience_seconds: ContextVar[float | None] = ContextVar("patience_seconds", default=None)


class DownloadError(ModelError):
    """The hub refused a file, or could not be reached."""

    is_absent = False  # it answered 404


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


@contextmanager
def impatient() -> Iterator[None]:
    """For models that we can do without. Inside it a file must start to come within seconds, and has one try."""
    token = _patience_seconds.set(_PATIENCE_SECONDS)
    try:
        yield
    finally:
        _patience_seconds.reset(token)


def cache_folder(name: ModelName) -> Path:
    """The model's folder in the hub's cache, which holds `refs/REVISION` and `snapshots/COMMIT`."""
    return Path(_client().constants.HF_HUB_CACHE) / f"models/{name.hub_id}".replace("/", "--")


def download(name: ModelName, filename: str, revision: str | None, local_dir: Path | None) -> Path:
    """Files are fetched one by one, because a mirror may serve them and yet refuse to list them."""
    try:
        if _patience_seconds.get() is not None and not _is_offline.get():
            _await_first_byte(_client().hf_hub_url(name.hub_id, filename, revision=revision))
        path = _client().hf_hub_download(
            name.hub_id, filename, revision=revision, local_dir=local_dir, local_files_only=_is_offline.get()
        )
    except Exception as error:  # the hub's client lets errors of its HTTP library through
        failure = DownloadError(_why_not_fetched(name, filename, local_dir or cache_folder(name), error))
        failure.is_absent = _http_status(error) == 404
        raise failure from error
    return Path(path)


def list_files(name: ModelName, revision: str) -> list[str]:
    """Empty if the hub will not say."""
    with suppress(Exception):  # the hub's client lets errors of its HTTP library through
        return [] if _is_offline.get() else list(_client().list_repo_files(name.hub_id, revision=revision))
    return []


def _await_first_byte(url: str) -> None:
    """`hf_hub_download` tries again for minutes, whatever timeout it is given, so we ask first."""
    client = _client()
    answer: Future[bytes] = Future()

    def ask() -> None:
        try:
            headers = client.utils.build_hf_headers() | {"Range": "bytes=0-0"}
            with client.get_session().stream("GET", url, headers=headers, timeout=2 * _PATIENCE_SECONDS) as response:
                client.utils.hf_raise_for_status(response)
                answer.set_result(next(response.iter_raw(), b""))
        except Exception as error:
            answer.set_exception(error)

    if _patience_seconds.get():
        Thread(target=ask, daemon=True).start()  # no socket's timeout covers looking up the host's name
    try:
        answer.result(_patience_seconds.get())
    except TimeoutError:
        _patience_seconds.set(0)  # the next model would wait as long for nothing
        raise


def _why_not_fetched(name: ModelName, filename: str, folder: Path, error: Exception) -> str:
    """What happened, and what to do."""
    host = urlsplit(_client().constants.ENDPOINT).netloc.rpartition("@")[2]  # without any password
    status = _http_status(error)
    cause = first_line(error.__cause__ or error)
    if is_disk_full(error):
        return f"Cannot save {name.label} in {folder}: {cause}. Make room, or give --model-dir another disk."
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
        return f"Cannot save {name.label} in {folder}: {cause}. Give --model-dir a folder that you may write in."
    if isinstance(error, TimeoutError):
        return f"{host} did not answer in time. `whisper-spec models download {name.label}` waits longer."
    if status is None:
        return (
            f"{name.label} is not cached and cannot be downloaded from {host} ({cause}). "
            "Connect to the network once, or give a copy that is on disk."
        )
    if isinstance(error, _client().errors.GatedRepoError):
        return f"{name.hub_id} is gated. Ask for access at huggingface.co/{name.hub_id}, and run `hf auth login`."
    if status == 429:
        return f"{host} has had too many requests (HTTP 429). Wait five minutes, or run `hf auth login` to get more."
    if status not in (401, 403, 404):
        reason = (getattr(error, "server_message", None) or "it failed").splitlines()[0].rstrip(".")
        return f"{host} did not send {name.hub_id}: {reason} (HTTP {status}). Try again later."
    if filename != "config.json":  # which is fetched first
        return f"{host} refused {filename} of {name.hub_id} (HTTP {status}). Try again, or give a copy that is on disk."
    if name.revision:
        return (
            f"{host} does not offer {name.hub_id} at the revision {name.revision} (HTTP {status}). "
            "Check the name and the branch, tag or commit, or run `hf auth login` if the model is private."
        )
    return (
        f"{host} does not offer {name.hub_id} (HTTP {status}), and there is no such folder. "
        "Check the name, or run `hf auth login` if the model is private."
    )


def _http_status(error: Exception) -> int | None:
    for cause in (error, error.__cause__):
        response = getattr(cause, "response", None)
        if response is not None:
            return int(response.status_code)
    return None
