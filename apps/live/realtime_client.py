"""One speaker on the server's Realtime route."""

import base64
import json
import time
from threading import Thread

import av
from websockets.sync.client import ClientConnection, connect

from apps.live.talk import Talk
from whisper_spec.audio.features import SAMPLE_RATE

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


def _send(connection: ClientConnection, talk: Talk) -> None:
    resampler = av.AudioResampler("s16", "mono", _RATE)
    for chunk in talk.as_spoken():
        frame = av.AudioFrame.from_ndarray(chunk[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        pcm = b"".join(each.to_ndarray().tobytes() for each in resampler.resample(frame))
        connection.send(json.dumps({"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()}))
