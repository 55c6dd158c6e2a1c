"""Clients of the server's Realtime route: a speaker, and a flood."""

import base64
import json
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

import av
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from apps.live.talk import Talk
from whisper_spec.audio.features import SAMPLE_RATE, Samples

_RATE = 24_000


def speak(url: str, talk: Talk, delay_seconds: float) -> list[float]:
    """Returns the lag of each utterance's text."""
    time.sleep(delay_seconds)
    with connect(url) as connection:
        started = time.perf_counter()
        sender = Thread(target=_send, args=(connection, talk))
        sender.start()
        middles: dict[str, float] = {}
        finals: list[tuple[float, float]] = []
        while sender.is_alive() or len(finals) < len(middles):
            try:
                event = json.loads(connection.recv(timeout=0.2))
            except TimeoutError:
                continue
            if event["type"] == "error":
                raise SystemExit(event["error"]["message"])
            if event["type"].endswith("speech_started"):
                middles[event["item_id"]] = event["audio_start_ms"] / 1000
            if event["type"].endswith("speech_stopped"):
                middles[event["item_id"]] = (middles[event["item_id"]] + event["audio_end_ms"] / 1000) / 2
            if event["type"].endswith("transcription.completed"):
                finals.append((middles[event["item_id"]], time.perf_counter() - started))
    return talk.lags(finals)


@contextmanager
def flooding(url: str, samples: Samples, reads: bool = True) -> Iterator[None]:
    """Meanwhile a client sends the samples again and again, as fast as the server takes them. It then hangs up."""
    message = _append(av.AudioResampler("s16", "mono", _RATE), samples)

    def send_for_ever() -> None:
        with suppress(ConnectionClosed):
            while True:
                connection.send(message)

    # With no limit on its queue, the connection's own thread reads all that comes.
    max_queue = None if reads else 0
    quiet = logging.Logger("flood", logging.CRITICAL)  # hanging up on unread data is logged as an internal error
    with connect(url, ping_interval=None, close_timeout=0, max_queue=max_queue, logger=quiet) as connection:
        Thread(target=send_for_ever, daemon=True).start()
        yield
        connection.socket.shutdown(socket.SHUT_RDWR)


def _send(connection: ClientConnection, talk: Talk) -> None:
    resampler = av.AudioResampler("s16", "mono", _RATE)
    for chunk in talk.as_spoken():
        connection.send(_append(resampler, chunk))


def _append(resampler: av.AudioResampler, samples: Samples) -> str:
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    pcm = b"".join(each.to_ndarray().tobytes() for each in resampler.resample(frame))
    return json.dumps({"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()})
