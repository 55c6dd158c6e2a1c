"""What we raise and warn about. Every message is one line that names the cause and the way out."""

import traceback
import warnings


class WhisperSpecError(Exception):
    """The base of every error that bad input raises."""


class OptionError(WhisperSpecError, ValueError):
    """An option or argument has a value that cannot work."""


class AudioError(WhisperSpecError):
    """A recording cannot be read."""


class ModelError(WhisperSpecError):
    """A model cannot be found, fetched or loaded."""


class UnsupportedError(OptionError, ModelError):
    """A back end cannot run this checkpoint, precision or device. Another may."""


class KernelsUnavailableError(UnsupportedError):
    """The kernels would have been chosen, so going on without them deserves a warning."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)  # as given, so that it can be pickled
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}. Use --precision float32."


class FileError(WhisperSpecError):
    """A file other than audio or a model cannot be read or written."""


class DraftError(ModelError):
    """A user's own draft raised `cause`. Its traceback follows our one line, so that it reaches every interface."""

    window: object = None  # the one that it was drafting, if any

    @classmethod
    def of(cls, subject: str, cause: BaseException) -> "DraftError":
        own_frames = cause.__traceback__
        while own_frames and own_frames.tb_next and _is_ours(own_frames.tb_frame.f_globals.get("__name__", "")):
            own_frames = own_frames.tb_next
        details = "".join(traceback.format_exception(type(cause), cause, own_frames)).rstrip()
        error = cls(f"{subject} raised {type(cause).__name__}: {first_line(cause)}.\n{details}")
        error.__cause__ = cause
        return error


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("whisper_spec", "contextlib", "importlib")


class WhisperSpecWarning(UserWarning):
    """The work goes on, but the result may not be what was expected."""


def warn(message: str) -> None:
    warnings.warn(message, WhisperSpecWarning, stacklevel=3)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")
