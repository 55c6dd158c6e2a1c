"""Feeding a live session from a microphone or a pipe, until the sound ends or the user stops it."""

import math
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from whisper_spec.audio.backlog import Backlog
from whisper_spec.audio.channels import downmix_live
from whisper_spec.audio.microphone import MicrophoneReader
from whisper_spec.audio.pipe import PipeReader
from whisper_spec.errors import warn
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.system.collector import collector_paused
from whisper_spec.transcript.live_update import LiveUpdate

if TYPE_CHECKING:
    from whisper_spec.pipeline.live_session import LiveSession

LiveReader = MicrophoneReader | PipeReader

_PIPE_AHEAD_SECONDS = 300.0  # 19 MB. A recorder at the other end loses sound if it has to wait.
_MAX_FEED_SECONDS = 30.0  # a call gives no text until all of its work is done
_FIRST_SOUND_SECONDS = 0.5
_POLL_SECONDS = 0.1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def transcribe_live(
    reader: LiveReader,
    model_options: ModelOptions,
    options: DecodeOptions,
    partials: bool,
    write: Callable[[LiveUpdate], None],
) -> None:
    """If the reader fails, this raises once the sound before that is transcribed."""
    max_seconds = _PIPE_AHEAD_SECONDS if isinstance(reader, PipeReader) else math.inf  # a microphone cannot wait
    with closing(Backlog(downmix_live(reader.blocks()), max_seconds)) as backlog:
        backlog.wait(_FIRST_SOUND_SECONDS)  # so that bad input is refused before the models load
        if backlog.error and backlog.has_ended():
            raise backlog.error
        session = _warm_session(model_options, options, partials)
        with _stop_signals() as stops:
            print(f"Listening to {reader.name}. Ctrl-C stops.", file=sys.stderr)
            while not backlog.has_ended():
                backlog.wait(_POLL_SECONDS)
                if stops:
                    backlog.close()
                _report_notices(reader)
                # In one call, so that no partial is decoded for sound that is already past.
                for update in session.feed(backlog.take(_MAX_FEED_SECONDS)):
                    write(update)
            for update in session.finish():
                write(update)
        _report_notices(reader)
    if backlog.error:
        raise backlog.error


def _warm_session(model_options: ModelOptions, options: DecodeOptions, partials: bool) -> "LiveSession":
    with collector_paused():  # only now that the reading has begun: a pipe fills in a fraction of a second
        from whisper_spec.pipeline.engine import Engine
        from whisper_spec.pipeline.live_session import LiveSession
        from whisper_spec.pipeline.warm_up import warm_up

    engine = Engine.load(model_options, options)
    request = engine.prepare(options)
    warm_up(engine)
    return LiveSession(engine.open_live(request, None), engine.new_batch(options), partials)


def _report_notices(reader: LiveReader) -> None:
    while reader.notices:
        warn(f"{reader.name}: {reader.notices.pop(0)}")


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Notes the first signal, since an exception inside `feed` would lose the utterance. A second one kills."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        received.append(number)
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)

    handlers = {number: signal.signal(number, note) for number in _STOP_SIGNALS}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
