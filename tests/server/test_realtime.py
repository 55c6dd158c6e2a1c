"""Realtime transcription through OpenAI's own client, with every event read against its types."""

import base64
import io
import json
import signal
import socket

import numpy as np
import pytest
import soundfile
from openai.types.beta.realtime import RealtimeServerEvent as BetaServerEvent
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from starlette.requests import HTTPConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.server.serving import KEY, metric, pieces, serving, speech, wait_for_metric, wyoming_port
from tests.support.speech import SAMPLES, words
from whisper_spec.server.admission import check_origin
from whisper_spec.server.errors import ApiError

RATE = 24_000
INTENT = {"intent": "transcription"}
EVENTS = TypeAdapter(RealtimeServerEvent)


def kind(event):
    return event.type.rpartition(".")[2]


def read_until(connection, last, count=1, types=EVENTS):
    events = []
    while sum(kind(event) == last for event in events) < count:
        events.append(types.validate_json(connection.recv_bytes()))
        assert last == "error" or events[-1].type != "error", events[-1]
    return events


def update(connection, **audio_input):
    connection.session.update(session={"type": "transcription", "audio": {"input": audio_input}})


def append(connection, audio, size=4801):
    for piece in pieces(bytes(audio), size):
        connection.input_audio_buffer.append(audio=base64.b64encode(piece).decode())


def open_session(client):
    return client.realtime.connect(extra_query=INTENT)


def url(client):
    return f"ws://127.0.0.1:{client.base_url.port}/v1/realtime?intent=transcription"


@pytest.fixture
def session(live_server):
    with open_session(live_server.client) as connection:
        (created,) = read_until(connection, "created")
        assert created.session.audio.input.turn_detection.silence_duration_ms == 500
        yield connection


def test_each_utterance_is_an_item_and_together_they_are_the_offline_text(session, live_server, tiny):
    audio = speech("hello.wav", "weather.flac", rate=RATE)
    offline = tiny.transcribe(audio, sample_rate=RATE, pause=0.5, language="en")
    live = tiny.live(sample_rate=RATE, language="en", partials=False)
    finals = live.feed(audio) + live.finish()

    update(session, transcription={"model": "gpt-4o-transcribe", "language": "en"})
    append(session, audio)
    events = read_until(session, "completed", len(finals) - 1)  # with no commit
    upload = live_server.client.audio.transcriptions.create(model="whisper-1", file=SAMPLES / "hello.wav")
    session.input_audio_buffer.commit()
    events += read_until(session, "completed")

    done = [event for event in events if kind(event) == "completed"]
    assert len(done) > 1 and " ".join(event.transcript for event in done) == offline.text
    assert upload.text == tiny.transcribe(SAMPLES / "hello.wav").text
    previous_id = None
    for completed, final in zip(done, finals, strict=True):
        own = [event for event in events[1:] if (getattr(event, "item_id", None) or event.item.id) == completed.item_id]
        started, stopped, committed, added, item_done, delta, _ = own
        assert [kind(event) for event in (committed, added, item_done)] == ["committed", "added", "done"]
        assert started.audio_start_ms < 500 * (final.start + final.end) < stopped.audio_end_ms
        assert (committed.previous_item_id, delta.delta) == (previous_id, completed.transcript)
        previous_id = completed.item_id


def test_a_committed_buffer_is_one_item_with_deltas_at_its_pauses(session, tiny):
    audio = speech("yes.wav", "hello.wav", rate=RATE)
    offline = tiny.transcribe(audio, sample_rate=RATE, pause=0.5, language="en", initial_prompt="no capitals: model")
    update(
        session, turn_detection=None, transcription={"language": "en", "prompt": "no capitals:", "keywords": ["model"]}
    )
    append(session, audio)
    events = read_until(session, "delta")  # before the commit
    session.input_audio_buffer.commit()
    *more, completed = read_until(session, "completed")

    deltas = [event.delta for event in events + more if kind(event) == "delta"]
    assert len(deltas) > 1 and "".join(deltas) == completed.transcript == offline.text
    assert [language.code for language in completed.languages] == ["en"]
    assert completed.usage.seconds == pytest.approx(len(audio) / RATE, abs=0.001)
    assert offline.text != tiny.transcribe(audio, sample_rate=RATE, pause=0.5, language="en").text


def test_silence_duration_sets_the_pause_and_the_clock_runs_on_through_an_update(session):
    audio = speech("yes.wav", "yes.wav", rate=RATE)
    append(session, bytes(2 * 3 * RATE))
    update(
        session, turn_detection={"type": "server_vad", "silence_duration_ms": 2000}, transcription={"language": "en"}
    )
    append(session, audio)
    session.input_audio_buffer.commit()
    _, started, stopped, *_, completed = read_until(session, "completed")
    assert 3800 < started.audio_start_ms < stopped.audio_end_ms - 1500
    assert words(completed.transcript) == ["yes", "yes"]


@pytest.mark.parametrize(("eagerness", "joins_words"), [("high", False), ("low", True)])
def test_the_eagerness_of_semantic_vad_is_the_pause(session, eagerness, joins_words):
    word = speech("yes.wav", rate=RATE)
    first, last = np.flatnonzero(abs(word) > 1000)[[0, -1]]
    word = bytes(word[first:last])
    update(session, turn_detection={"type": "semantic_vad", "eagerness": eagerness}, transcription={"language": "en"})
    append(session, bytes(RATE) + word + bytes(2 * int(0.8 * RATE)) + word + bytes(4 * RATE))
    stopped = read_until(session, "speech_stopped")[-1]
    second_word_ms = 1000 * (0.5 + len(word) / 2 / RATE + 0.8)
    assert (stopped.audio_end_ms > second_word_ms) is joins_words


def test_settings_that_only_tune_quality_are_named_in_a_warning(session):
    update(session, noise_reduction={"type": "near_field"}, transcription={"delay": "low", "language": "de"})
    (updated,) = read_until(session, "updated")
    assert updated.session.audio.input.transcription.language == "de"
    assert "noise_reduction, transcription.delay" in updated.warnings[0]


@pytest.mark.parametrize("turn_detection", [None, {"type": "server_vad"}])
def test_a_change_in_mid_utterance_applies_from_the_next(session, turn_detection):
    english, german = bytes(speech("yes.wav", rate=RATE)), bytes(speech("german.flac", rate=RATE))
    middle = RATE + len(english) // 2
    update(session, turn_detection=turn_detection, transcription={"language": "en"})
    append(session, english[:middle])
    update(session, transcription={"language": "de"})
    append(session, english[middle:] + german)
    session.input_audio_buffer.commit()
    done = [
        event for event in read_until(session, "completed", 2 if turn_detection else 1) if kind(event) == "completed"
    ]
    assert [language.code for event in done for language in event.languages] == ["en", "de"]
    assert done[0].transcript.startswith("Yes")


@pytest.mark.parametrize("in_url", [True, False])
def test_gpt_live_transcribe_starts_without_turn_detection(live_server, in_url):
    with live_server.client.realtime.connect(model="gpt-live-transcribe" if in_url else "whisper-1") as connection:
        (created,) = read_until(connection, "created")
        update(connection, transcription={"model": "gpt-live-transcribe"})
        (updated,) = read_until(connection, "updated")
    assert (created.session.audio.input.turn_detection is None) == in_url
    assert updated.session.audio.input.turn_detection is None


def test_a_sender_that_outruns_the_model_is_slowed_down_and_loses_nothing(session, tiny):
    audio = speech(*["hello.wav", "weather.flac"] * 6, rate=RATE)
    assert len(audio) > 2 * 40 * RATE  # the server's limit
    update(session, turn_detection=None, transcription={"language": "en"})
    append(session, audio)
    session.input_audio_buffer.commit()
    completed = read_until(session, "completed")[-1]
    assert completed.transcript == tiny.transcribe(audio, sample_rate=RATE, pause=0.5, language="en").text


def test_a_speaker_and_an_upload_are_answered_while_a_flood_is_still_being_searched(session, live_server):
    noise = np.random.default_rng(0).choice(np.array([0xFE, 0x7E, 0xFD, 0x7D], np.uint8), 180 * 8000)
    with open_session(live_server.client) as flood:
        update(flood, format={"type": "audio/pcmu"}, turn_detection=None)
        append(flood, noise, size=len(noise))
        wait_for_metric(live_server.client, "active_streams", 1)
        seconds_before = metric(live_server.client, "audio_seconds_total")
        flood.input_audio_buffer.commit()
        update(session, turn_detection=None, transcription={"language": "en"})
        append(session, speech("yes.wav", rate=RATE))
        session.input_audio_buffer.commit()
        assert read_until(session, "completed")[-1].transcript
        assert live_server.client.audio.transcriptions.create(model="whisper-1", file=SAMPLES / "yes.wav").text
        assert metric(live_server.client, "audio_seconds_total") < seconds_before + 180  # counted at a stream's end


@pytest.mark.parametrize("turn_detection", [None, {"type": "server_vad", "silence_duration_ms": 2000}])
def test_clear_drops_the_audio_and_fails_an_item_that_the_client_has_seen(session, live_server, turn_detection):
    update(session, turn_detection=turn_detection)
    append(session, bytes(speech("yes.wav", rate=RATE)) + bytes(2 * RATE))
    *_, seen = read_until(session, "speech_started" if turn_detection else "delta")
    session.input_audio_buffer.clear()
    failed, _ = read_until(session, "cleared")
    assert (kind(failed), failed.item_id, failed.error.code) == ("failed", seen.item_id, "buffer_cleared")
    wait_for_metric(live_server.client, "active_streams", 0)

    session.input_audio_buffer.commit()
    assert read_until(session, "error")[0].error.code == "input_audio_buffer_commit_empty"
    append(session, bytes(RATE))
    session.input_audio_buffer.commit()
    assert read_until(session, "completed")[-1].transcript == ""


def test_clear_spares_an_item_that_is_committed(session):
    append(session, bytes(speech("yes.wav", rate=RATE)) + bytes(2 * RATE))
    *_, committed = read_until(session, "committed")
    session.input_audio_buffer.clear()
    *_, completed = read_until(session, "completed")
    assert completed.item_id == committed.item_id and completed.transcript


@pytest.mark.parametrize(("name", "law"), [("g711_ulaw", "ULAW"), ("g711_alaw", "ALAW")])
def test_the_beta_client_sends_g711(live_server, tiny, name, law):
    soundfile.write(file := io.BytesIO(), speech("yes.wav", rate=8000), 8000, law, format="RAW")
    file.seek(0)
    heard, _ = soundfile.read(file, dtype="float32", format="RAW", subtype=law, samplerate=8000, channels=1)
    offline = tiny.transcribe(heard, sample_rate=8000, pause=0.5, language="en")
    client = live_server.client.with_options(websocket_base_url=live_server.client.base_url.copy_with(scheme="ws"))
    with client.beta.realtime.connect(model="whisper-1", extra_query=INTENT) as connection:
        assert json.loads(connection.recv_bytes())["type"] == "transcription_session.created"
        settings = {"input_audio_format": name, "input_audio_transcription": {"language": "en"}, "turn_detection": None}
        connection.transcription_session.update(session=settings)
        append(connection, file.getvalue())
        connection.input_audio_buffer.commit()
        updated, *_, completed = read_until(connection, "completed", types=TypeAdapter(BetaServerEvent))
    assert updated.session.input_audio_format == name
    assert completed.transcript == offline.text != ""


@pytest.mark.parametrize(
    ("audio_input", "named"),
    [
        ({"noise_reduction": {"type": "strong"}}, "noise_reduction"),
        ({"format": {"type": "audio/pcm", "rate": 16000}}, "format.rate"),
        ({"turn_detection": {"type": "client_vad"}}, "turn_detection.type"),
        ({"turn_detection": {"silence_duration_ms": 5}}, "silence_duration_ms"),
        ({"turn_detection": {"idle_timeout_ms": 6000}}, "idle_timeout_ms"),
        ({"transcription": {"language": "Klingon"}}, "Klingon"),
        ({"transcription": {"model": "gpt-4o-transcribe-diarize"}}, "diarize"),
        ({"transcription": "en"}, "transcription"),
        ({"speed": 2}, "speed"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name_and_changes_nothing(session, audio_input, named):
    update(session, **{"format": {"type": "audio/pcmu"}} | audio_input)
    assert named in read_until(session, "error")[0].error.message
    update(session)
    assert read_until(session, "updated")[0].session.audio.input.format.type == "audio/pcm"


@pytest.mark.parametrize(
    ("event", "param"),
    [
        ({"type": "response.create"}, "type"),
        ({}, "type"),
        ({"type": "input_audio_buffer.append", "audio": "not base64!"}, "audio"),
        ({"type": "input_audio_buffer.append"}, "audio"),
        ({"type": "session.update"}, "session"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "session.type"),
        ({"type": "session.update", "session": {"include": ["logprobs"]}}, "session.include"),
    ],
)
def test_a_bad_event_gets_an_error_that_quotes_its_id(session, event, param):
    session.send_raw(json.dumps(event | {"event_id": "mine"}))
    (refusal,) = read_until(session, "error")
    assert (refusal.error.param, refusal.error.event_id) == (param, "mine")


def test_too_large_a_message_ends_the_session(session):
    session.send_raw("not JSON")
    assert read_until(session, "error")[0].error.code == "invalid_event"
    with pytest.raises(ConnectionClosed):
        append(session, bytes(2**21), size=2**21)
        session.recv()


def refusal_status(opening):
    with pytest.raises(InvalidStatus) as caught, opening():
        pass
    assert json.loads(caught.value.response.body)["error"]["message"]
    return caught.value.response.status_code


def test_the_handshake_checks_the_key_the_intent_and_the_number_of_sessions(live_server):
    client = live_server.client
    assert refusal_status(lambda: open_session(client.with_options(api_key="wrong"))) == 401
    assert refusal_status(client.realtime.connect) == 400
    assert refusal_status(lambda: client.realtime.connect(model="gpt-realtime")) == 404
    with open_session(client), open_session(client):
        assert refusal_status(lambda: open_session(client)) == 429
        assert metric(client, "active_sessions") == 2
    assert metric(client, 'sessions_total{protocol="realtime",status="429"}') == 1


def test_a_page_needs_an_allowed_origin_and_gives_the_key_as_a_subprotocol(live_server):
    def page(origin, key=KEY):
        subprotocols = ["realtime", f"openai-insecure-api-key.{key}"]
        return connect(url(live_server.client), origin=origin, subprotocols=subprotocols)

    assert refusal_status(lambda: page("https://other.example")) == 403
    assert refusal_status(lambda: page("https://app.example", "wrong")) == 401
    with page("https://app.example") as websocket:
        assert websocket.subprotocol == "realtime"
        assert EVENTS.validate_json(websocket.recv()).type == "session.created"


def test_without_a_key_the_servers_own_origin_must_be_an_address():
    def check(host, has_key):
        headers = [(b"host", host), (b"origin", b"http://" + host)]
        check_origin(HTTPConnection({"type": "websocket", "headers": headers}), (), has_key)

    check(b"[::1]:8000", has_key=False)
    check(b"speech.example:8000", has_key=True)
    with pytest.raises(ApiError, match="--allow-origin"):
        check(b"speech.example:8000", has_key=False)


def test_a_client_that_drops_leaves_its_audio_undecoded(live_server):
    client = live_server.client
    windows = metric(client, "windows_total")
    with open_session(client) as connection:
        append(connection, speech(*["yes.wav"] * 18, rate=RATE), size=2**20)
        read_until(connection, "speech_started")
        connection._connection.socket.shutdown(socket.SHUT_RDWR)
    wait_for_metric(client, "active_streams", 0)
    assert metric(client, "windows_total") < windows + 17


@pytest.mark.slow
def test_lost_speech_is_told_an_idle_session_is_closed_and_sigterm_is_quiet():
    deaf = ("--no-speech-threshold", 0, "--logprob-threshold", 0, "--no-fallback")
    audio = speech("hello.wav", rate=RATE)
    with serving("--wyoming-port", 0, "--max-idle-seconds", 2, *deaf) as (run, client):
        port = wyoming_port(run)
        assert refusal_status(client.realtime.connect) == 400
        with open_session(client) as connection, socket.create_connection(("127.0.0.1", port)) as wyoming:
            header = {"type": "audio-chunk", "data": {"rate": RATE, "width": 2, "channels": 1}}
            wyoming.sendall(json.dumps(header | {"payload_length": audio.nbytes}).encode() + b"\n" + bytes(audio))
            wyoming.sendall(b'{"type": "audio-stop"}\n')
            update(connection, turn_detection=None)
            append(connection, audio)
            connection.input_audio_buffer.commit()
            *_, completed, idle = read_until(connection, "error")
            assert completed.transcript == "" and "gave no text" in completed.warnings[0]
            assert idle.error.code == "session_idle"
            with pytest.raises(ConnectionClosed):
                connection.recv()
            answer = wyoming.makefile().read()
            assert "gave no text" in answer and "session_idle" in answer
        with open_session(client), socket.create_connection(("127.0.0.1", port)):
            run.send_signal(signal.SIGTERM)
            assert run.wait() == 0
        log = "".join(line for line in run.stderr if "gave no text" not in line)
        assert not log, log
