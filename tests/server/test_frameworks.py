"""What the frameworks for voice agents send by default, as recorded from openai-agents 0.30.0, pipecat-ai 1.15.0 and
livekit-plugins-openai 1.8.9."""

import json

import pytest

from tests.server.serving import speech
from tests.server.test_realtime import INTENT, RATE, append, read_until
from tests.support.speech import SAMPLES

PCM = {"type": "audio/pcm", "rate": RATE}
AGENTS = {"format": PCM, "transcription": {"model": "gpt-transcribe"}, "turn_detection": {"type": "semantic_vad"}}
PIPECAT = {"format": PCM, "transcription": {"model": "gpt-realtime-whisper", "language": "en"}, "turn_detection": None}
LIVEKIT = {
    "format": PCM,
    "transcription": {"language": "en", "model": "gpt-4o-mini-transcribe"},
    "turn_detection": {"type": "server_vad", "prefix_padding_ms": 600, "silence_duration_ms": 350, "threshold": 0.5},
}


def assert_is_hello(text):
    assert (
        text.replace(",", "") == "A small model guesses the next few words and a large model checks them all at once."
    )


@pytest.mark.parametrize(
    ("query", "audio_input", "commits"),
    [({}, AGENTS, False), ({}, PIPECAT, True), ({"model": "gpt-4o-mini-transcribe"}, LIVEKIT, False)],
    ids=["openai-agents", "pipecat", "livekit"],
)
def test_a_frameworks_session_gets_the_text(live_server, query, audio_input, commits):
    session = {"type": "transcription", "audio": {"input": audio_input}}
    with live_server.client.realtime.connect(extra_query=INTENT | query) as connection:
        connection.send_raw(json.dumps({"type": "session.update", "session": session}))
        assert [event.type for event in read_until(connection, "updated")] == ["session.created", "session.updated"]
        append(connection, bytes(speech("hello.wav", rate=RATE)) + bytes(4 * RATE))
        if commits:
            connection.input_audio_buffer.commit()
        assert_is_hello(read_until(connection, "completed")[-1].transcript)


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "gpt-transcribe", "prompt": None, "temperature": None},
        {"model": "gpt-transcribe", "language": "en"},
        {"model": "gpt-4o-mini-transcribe", "language": "en", "response_format": "json"},
    ],
    ids=["openai-agents", "pipecat", "livekit"],
)
def test_a_frameworks_upload_gets_the_text(live_server, fields):
    assert_is_hello(live_server.client.audio.transcriptions.create(file=SAMPLES / "hello.wav", **fields).text)
