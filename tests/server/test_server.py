"""The running program, on loopback, through OpenAI's own client."""

import io
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soundfile

from tests.server.serving import (
    AUTHORISED,
    HTTP,
    metric,
    serving,
    transcribe,
    wait_for_metric,
)
from tests.support.jobs import write_talk
from tests.support.layouts import moonshine_folder
from tests.support.media import write_media
from tests.support.speech import RATE, SAMPLES, sample, silence
from whisper_spec import Transcriber
from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.formats import render

HELLO, PLACES = SAMPLES / "hello.wav", 4


@pytest.fixture(scope="module")
def client():
    limits = ("--max-upload-mb", 12, "--max-minutes", 6, "--max-requests", PLACES, "--batch-size", 2)
    with serving(*limits, "--keep-alive-seconds", 120) as (_, client):  # a stream's first keep-alive fixes its status
        yield client


@pytest.fixture(scope="module")
def long_talk(tmp_path_factory):
    """It opens with a word on its own, so that a stream of it begins at once."""
    path = tmp_path_factory.mktemp("talk") / "talk.flac"
    soundfile.write(path, np.concatenate([sample("yes.wav"), silence(4), *[sample("lighthouse.mp3")] * 8]), RATE)
    return path


def wait_until_idle(client):
    wait_for_metric(client, "active_requests", 0)


@pytest.mark.slow
def test_every_format_holds_the_apis_transcript(client, tiny):
    expected = tiny.transcribe(HELLO, word_timestamps=True)
    answer = transcribe(client)
    assert (answer.text, answer.usage.seconds) == (expected.text, 6)
    assert transcribe(client, response_format="text") == expected.text + "\n"
    for name in ("srt", "vtt"):
        assert transcribe(client, response_format=name) == render(expected, name, SubtitleOptions())

    both = transcribe(client, response_format="verbose_json", timestamp_granularities=["word", "segment"])
    openai.types.audio.TranscriptionVerbose.model_validate(both.model_dump())
    assert (both.language, both.duration, both.text) == ("english", expected.duration, expected.text)
    assert [(s.start, s.end, s.tokens) for s in both.segments] == [
        (s.start, s.end, s.tokens) for s in expected.segments
    ]
    words = [word for segment in expected.segments for word in segment.words]
    assert [(w.word, w.start, w.end) for w in both.words] == [(w.word.strip(), w.start, w.end) for w in words]
    assert transcribe(client, response_format="verbose_json").words is None


def test_language_prompt_and_temperature_reach_the_model(client, tiny):
    found = transcribe(client, response_format="verbose_json", language="en", prompt="Small talk.", temperature=0.4)
    expected = tiny.transcribe(HELLO, language="en", initial_prompt="Small talk.", temperature=0.4)
    assert [(s.temperature, s.avg_logprob) for s in found.segments] == [
        (s.temperature, s.avg_logprob) for s in expected.segments
    ]
    assert found.segments[0].temperature >= 0.4


@pytest.mark.slow
def test_translation(client, tiny):
    found = client.audio.translations.create(file=SAMPLES / "german.flac", model="tiny", response_format="verbose_json")
    assert (found.language, found.text) == ("english", tiny.transcribe(SAMPLES / "german.flac", task="translate").text)


def test_a_streams_deltas_add_up_to_the_text(client, tiny, tmp_path):
    talk = write_talk(tmp_path / "talk.wav", 2)
    *deltas, done = transcribe(client, talk, stream=True)
    assert len(deltas) > 1 and {delta.type for delta in deltas} == {"transcript.text.delta"}
    assert done.type == "transcript.text.done"
    assert "".join(delta.delta for delta in deltas) == done.text == tiny.transcribe(talk).text


def test_split_channels(client, tmp_path):
    call = write_talk(tmp_path / "call.wav", 1, channels=2)
    found = transcribe(client, call, response_format="verbose_json", extra_body={"split_channels": True})
    assert {segment.channel for segment in found.segments} == {0, 1}


def test_silence_is_an_empty_transcript(client):
    soundfile.write(file := io.BytesIO(), silence(2), RATE, format="WAV")
    assert transcribe(client, file.getvalue(), response_format="verbose_json").segments == []


def test_models_health_and_the_key(client):
    assert [model.id for model in client.models.list()] == ["whisper-1", "tiny"]
    assert client.models.retrieve("whisper-1").object == "model"
    assert HTTP.get(str(client.base_url.join("/health"))).json() == {"status": "ok"}
    stranger = client.with_options(api_key="wrong")
    for call in (stranger.models.list, lambda: transcribe(stranger)):
        with pytest.raises(openai.AuthenticationError) as caught:
            call()
        assert caught.value.code == "invalid_api_key"


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"file": b"not audio"}, 400, "file"),
        ({"file": b""}, 400, "file"),
        ({"file": f"#EXTM3U\n#EXTINF:5,\n{HELLO}\n#EXT-X-ENDLIST\n".encode()}, 400, "file"),
        ({"file": bytes(13 * 2**20)}, 413, "file"),
        ({"model": "base"}, 404, "model"),
        ({"language": "Klingon"}, 400, "language"),
        ({"temperature": 7}, 400, "temperature"),
        ({"response_format": "docx"}, 400, "response_format"),
        ({"timestamp_granularities": ["word"]}, 400, "timestamp_granularities"),
        ({"response_format": "srt", "stream": True}, 400, "stream"),
    ],
)
def test_a_bad_request_gets_openais_error_body(client, fields, status, param):
    with pytest.raises(openai.APIStatusError) as caught:
        transcribe(client, **fields)
    assert (caught.value.status_code, caught.value.param, caught.value.type) == (status, param, "invalid_request_error")
    assert metric(client, "active_requests") == 0


def test_damaged_audio_is_refused_or_its_loss_is_told(client):
    soundfile.write(crowd := io.BytesIO(), np.zeros((1600, 65)), RATE, format="WAV")
    with pytest.raises(openai.BadRequestError, match="channels"):
        transcribe(client, crowd.getvalue())
    (warning,) = transcribe(client, HELLO.read_bytes()[:90_000], response_format="verbose_json").warnings
    assert "truncated" in warning


def test_no_page_of_another_origin_may_read_an_answer_by_default(client):
    answer = HTTP.get(f"{client.base_url}models", headers=AUTHORISED | {"Origin": "https://app.example"})
    assert "access-control-allow-origin" not in answer.headers


def test_an_empty_key_is_refused(cli, monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_API_KEY", "")
    status, _, err = cli("serve", "--port", 0)
    assert status == 2 and "is empty" in err


def test_a_path_is_not_taken_for_a_file(client):
    url = f"{client.base_url}audio/transcriptions"
    for body in ({"files": {"file": (None, str(HELLO))}}, {"json": {"file": str(HELLO)}}):
        assert HTTP.post(url, headers=AUTHORISED, **body).json()["error"]["param"] == "file"


def test_limits_hold_when_no_header_states_the_size_or_the_length(client, tmp_path):
    start = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    headers = AUTHORISED | {"Content-Type": "multipart/form-data; boundary=x"}
    chunks = iter([start, *[bytes(2**20)] * 13])
    assert HTTP.post(f"{client.base_url}audio/transcriptions", content=chunks, headers=headers).status_code == 413
    headerless = write_media(tmp_path / "long.aac", [[(0, silence(365))]], "aac")
    for stream in (False, True):
        with pytest.raises(openai.APIStatusError, match=r"413.*6 minutes"):
            transcribe(client, headerless, stream=stream)


@pytest.mark.slow
def test_clients_at_once_each_get_their_own_transcript(client, tiny):
    files = [SAMPLES / name for name in ("hello.wav", "weather.flac", "german.flac", "yes.wav")]
    with ThreadPoolExecutor(PLACES) as pool:
        found = list(pool.map(lambda file: transcribe(client, file, response_format="verbose_json"), files))
    for answer, expected in zip(found, tiny.transcribe_many(files), strict=True):
        assert [(s.text, s.avg_logprob) for s in answer.segments] == [
            (s.text, s.avg_logprob) for s in expected.segments
        ]


@pytest.mark.slow
def test_long_uploads_fill_the_queue_but_starve_nobody_and_a_hang_up_frees_their_places(client, long_talk):
    windows, hang_ups = metric(client, "windows_total"), metric(client, 'requests_total{status="499"}')
    streams = [transcribe(client, long_talk, stream=True, language="en") for _ in range(PLACES - 1)]
    assert "model" in transcribe(client).text
    assert metric(client, "active_requests") == PLACES - 1  # it overtook them all

    streams.append(transcribe(client, long_talk, stream=True, language="en"))
    with pytest.raises(openai.RateLimitError) as caught:
        transcribe(client)
    assert int(caught.value.response.headers["Retry-After"]) > 0
    for stream in streams:
        stream.close()
    wait_until_idle(client)
    with pytest.raises(openai.APITimeoutError):
        transcribe(client.with_options(timeout=openai.Timeout(60, read=0.5)), long_talk)
    wait_until_idle(client)
    assert metric(client, 'requests_total{status="499"}') == hang_ups + PLACES + 1
    assert metric(client, "windows_total") == windows + 1


@pytest.mark.slow
def test_sigterm_finishes_what_is_under_way_and_no_text_is_logged(tiny):
    soundfile.write(file := io.BytesIO(), np.tile(sample("lighthouse.mp3"), 2), RATE, format="WAV")
    with serving() as (run, client):
        stream = transcribe(client, file.getvalue(), stream=True)
        run.send_signal(signal.SIGTERM)
        *_, done = stream
        assert done.text.count("museum") == 2
        assert (run.wait(), run.stderr.read()) == (0, "")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::whisper_spec.WhisperSpecWarning")
def test_a_moonshine_checkpoint_is_served_with_its_draft(tmp_path):
    target, draft = moonshine_folder(tmp_path / "target"), moonshine_folder(tmp_path / "draft", noise=0.03)
    expected = Transcriber(target, None, device="cpu").transcribe(HELLO)
    with serving("--draft", draft, "--speculate", "always", model=target) as (_, client):
        assert [model.id for model in client.models.list()] == ["whisper-1", "target"]
        assert transcribe(client).text == expected.text != ""
        assert metric(client, "accepted_total") > 0
        with pytest.raises(openai.BadRequestError):
            transcribe(client, language="de")
        assert " --> " in transcribe(client, response_format="srt")
        with pytest.raises(openai.BadRequestError, match="word_timestamps"):
            transcribe(client, response_format="verbose_json", timestamp_granularities=["word"])


def test_a_port_in_use_is_one_line(client, cli):
    status, _, err = cli("serve", "--port", client.base_url.port)
    assert (status, len(err.splitlines())) == (2, 1) and "--port" in err


@pytest.mark.slow
def test_a_server_that_samples_by_default_has_room_for_its_beams(tiny):
    weather = SAMPLES / "weather.flac"
    with serving("--beam-size", 24, "--temperature", 0.2) as (_, client):
        found = client.audio.transcriptions.create(file=weather, model="whisper-1", temperature=0)
    assert found.text == tiny.transcribe(weather, beam_size=24).text
