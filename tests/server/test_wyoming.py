"""The Wyoming server, through the package's own client."""

import asyncio
import socket
from functools import partial

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import read_event, write_event
from wyoming.info import Describe, Info

from tests.server.serving import metric, pieces, speech, wait_for_metric
from whisper_spec.server.pcm import PcmDecoder, PcmFormat


def request(audio, rate=16_000, width=2, channels=1, size=4801, **asked):
    chunks = [AudioChunk(rate, width, channels, piece) for piece in pieces(bytes(audio), size)]
    return [Transcribe(**{"language": "en"} | asked), AudioStart(rate, width, channels), *chunks, AudioStop()]


def exchange(server, *requests):
    """The events that answer each request, on one connection."""

    async def talk():
        answers = []
        async with AsyncTcpClient("127.0.0.1", server.wyoming_port) as client:
            for messages in requests:
                for message in messages:
                    await client.write_event(message.event())
                events = [await client.read_event()]
                while events[-1].type not in ("transcript-stop", "error", "info"):
                    events.append(await client.read_event())
                answers.append(events)
        return answers

    return asyncio.run(talk())


def test_describe_gives_the_model_and_its_languages(live_server):
    ((event,),) = exchange(live_server, [Describe()])
    (program,) = Info.from_event(event).asr
    (model,) = program.models
    assert program.installed and program.supports_transcript_streaming
    assert model.name == "tiny" and {"en", "de", "nb"} < set(model.languages)


def test_requests_on_one_connection_each_stream_the_offline_text(live_server, tiny):
    english, german = speech("yes.wav", "hello.wav", rate=16_000), speech("german.flac", rate=44_100)
    stereo = np.repeat(german.astype("<i4") << 16, 2)
    first, second, empty = exchange(
        live_server,
        request(english, context={"turn": 1}),
        request(stereo, 44_100, 4, 2, language="de-DE", transcript_names=["Anna"]),
        request(b""),
    )
    start, *chunks, transcript, _ = first
    offline = tiny.transcribe(english, pause=0.5, language="en").text
    assert (start.type, Transcript.from_event(transcript)) == (
        "transcript-start",
        Transcript(offline, {"turn": 1}, "en"),
    )
    texts = [chunk.data["text"] for chunk in chunks]
    assert len(texts) > 1 and texts[-1] == offline and all(map(offline.startswith, texts))

    offline = tiny.transcribe(german, sample_rate=44_100, pause=0.5, language="de", initial_prompt="Anna").text
    assert Transcript.from_event(second[-2]) == Transcript(offline, None, "de")
    assert Transcript.from_event(empty[-2]).text == ""


@pytest.mark.parametrize(
    ("encoding", "audio"),
    [("PCM_U8", "c080 0000"), ("PCM_16", "00400000 00800080"), ("PCM_24", "000040000000 000080000080")],
)
def test_pcm_of_any_width_is_mixed_down_wherever_it_is_split(encoding, audio):
    decoder = PcmDecoder(PcmFormat(16_000, encoding, channels=2))
    samples = np.concatenate([decoder.decode(piece) for piece in pieces(bytes.fromhex(audio), 1)])
    assert samples.tolist() == [0.25, -1]


@pytest.mark.parametrize(
    ("messages", "named"),
    [
        (request(bytes(9000), language="Klingon"), "Klingon"),
        (request(bytes(9000), name="large-v3"), "large-v3"),
        (request(bytes(9000), transcript_names="Anna"), "transcript_names"),
        (request(bytes(9000), width=5), "width"),
        (request(bytes(9000), rate=0), "hertz"),
        ([AudioStart(16_000, 2, 1), AudioChunk(8000, 2, 1, bytes(2)), AudioStop()], "must stay"),
        ([AudioStop()], "audio-start"),
    ],
)
def test_a_bad_request_gets_one_error_and_the_next_is_served(live_server, messages, named):
    refused, served = exchange(live_server, messages, request(bytes(9000)))
    assert named in Error.from_event(refused[-1]).text
    assert [event.type for event in served] == ["transcript-start", "transcript", "transcript-stop"]


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "invalid_event"),
        (b"[1]\n", "invalid_event"),
        (b'{"type": "audio-chunk", "payload_length": 3000000}\n', "message_too_large"),
    ],
)
def test_what_cannot_be_read_gets_an_error_and_ends_the_connection(live_server, sent, code):
    with socket.create_connection(("127.0.0.1", live_server.wyoming_port)) as connection:
        connection.sendall(sent)
        assert code in connection.makefile().read()


def send(connection, messages):
    with connection.makefile("wb") as file:
        for message in messages:
            write_event(message.event(), file)


def test_a_client_that_half_closes_gets_its_text(live_server, tiny):
    audio = speech("hello.wav", rate=16_000)
    with socket.create_connection(("127.0.0.1", live_server.wyoming_port)) as connection:
        send(connection, request(audio))
        connection.shutdown(socket.SHUT_WR)
        *_, transcript, _ = iter(partial(read_event, connection.makefile("rb")), None)
    assert transcript.data["text"] == tiny.transcribe(audio, pause=0.5, language="en").text


def test_the_protocols_share_the_limit_on_sessions_and_a_drop_frees_the_stream(live_server):
    client = live_server.client
    with client.realtime.connect(model="whisper-1"):
        with socket.create_connection(("127.0.0.1", live_server.wyoming_port)) as connection:
            connection.sendall(b'{"type": "audio-start", "data": {"rate": 16000, "width": 2, "channels": 1}}\n')
            wait_for_metric(client, "active_streams", 1)
            ((refusal,),) = exchange(live_server, request(bytes(64_000)))
            assert Error.from_event(refusal).code == "rate_limit_exceeded"
        wait_for_metric(client, "active_streams", 0)
        assert metric(client, "active_sessions") == 1


def test_wyoming_stays_on_loopback_when_the_host_is_open(cli, monkeypatch):
    calls = []
    monkeypatch.setattr("whisper_spec.server.process.run_server", lambda *arguments: calls.append(arguments[:2]))
    cli("serve", "--host", "0.0.0.0", "--wyoming-port", 10300)
    cli("serve", "--wyoming-host", "0.0.0.0", "--wyoming-port", 10300)
    assert calls == [(("0.0.0.0", 8000), ("127.0.0.1", 10300)), (("127.0.0.1", 8000), ("0.0.0.0", 10300))]


def test_the_variables_that_kubernetes_sets_for_our_service_are_passed_over(cli, monkeypatch):
    calls = []
    monkeypatch.setattr("whisper_spec.server.process.run_server", lambda *arguments: calls.append(arguments[:2]))
    for name in ("PORT", "WYOMING_PORT", "PORT_8000_TCP"):
        monkeypatch.setenv(f"WHISPER_SPEC_{name}", "tcp://10.96.0.7:8000")
    for name in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_8000_TCP_PORT"):
        monkeypatch.setenv(f"WHISPER_SPEC_{name}", "8000")
    assert cli("serve") == (0, "", "")
    assert calls == [(("127.0.0.1", 8000), None)]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (("--wyoming-host", "127.0.0.1"), "--wyoming-port"),
        (("--wyoming-port", 0, "--no-vad"), "--no-vad"),
        (("--allow-origin", "app.example"), "https://"),
    ],
)
def test_flags_that_cannot_work_are_one_line(cli, flags, named):
    status, _, err = cli("serve", "--port", 0, *flags)
    assert (status, len(err.splitlines())) == (2, 1) and named in err
