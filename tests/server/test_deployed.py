"""One server, set up from the environment, as current clients, browsers and operators meet it."""

import io
import json
import socket
from functools import partial
from types import SimpleNamespace
from typing import get_args
from urllib.parse import unquote

import numpy as np
import openai
import pytest
import soundfile
from wyoming.event import read_event

from tests.server.serving import AUTHORISED, HTTP, KEY, serving, transcribe, wait_for_metric, wait_until, wyoming_port
from tests.server.test_wyoming import request, send
from tests.support.media import write_media
from tests.support.speech import RATE, SAMPLES, sample, silence
from whisper_spec.audio.source import LengthLimit, LimitedReader, TooLongError

HELLO = SAMPLES / "hello.wav"
ORIGIN = "https://app.example"
LONG_PROMPT = "classified " * 300


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    (glossary := folder / "terms.txt").write_text("Hale\n")
    (fixes := folder / "fixes.txt").write_text("model -> gadget\n")
    environment = {
        "WHISPER_SPEC_GLOSSARY": str(glossary),
        "WHISPER_SPEC_REPLACE": str(fixes),
        "WHISPER_SPEC_ALLOW_ORIGIN": f"https://other.example, {ORIGIN}:443",
        "WHISPER_SPEC_MAX_MINUTES": "0.5",
        "WHISPER_SPEC_KEEP_ALIVE_SECONDS": "0.01",
        "WHISPER_SPEC_TEMPERATURE": "0,0.5",
        "WHISPER_SPEC_WYOMING_PORT": "0",
        "WHISPER_SPEC_MODEL": "a flag wins",
    }
    log = folder / "access.log"
    impatient = "from whisper_spec.server import wyoming; wyoming._PATIENCE_AFTER_ERROR_SECONDS = 0.1"
    with log.open("w") as stdout, serving(environment=environment, stdout=stdout, setup=impatient) as (run, client):
        glossary.unlink()
        fixes.unlink()
        yield SimpleNamespace(client=client, log=log, wyoming_port=wyoming_port(run))
        run.terminate()
        assert run.stderr.read() == ""  # no prompt, keyword or traceback


@pytest.fixture
def client(server):
    return server.client


def wav(samples):
    soundfile.write(file := io.BytesIO(), samples, RATE, format="WAV")
    return file.getvalue()


def post(client, file, headers=(), **fields):
    url = f"{client.base_url}audio/transcriptions"
    return HTTP.post(url, headers=AUTHORISED | dict(headers), files={"file": file}, data=fields)


def logged(server, request_id):
    """The line is written just after the answer."""
    lines = wait_until(lambda: [line for line in server.log.read_text().splitlines() if request_id in line])
    return json.loads(lines[0])


@pytest.mark.parametrize("name", [*get_args(openai.types.AudioModel), "openai/whisper-tiny"])
def test_openais_names_and_the_hub_id_mean_the_loaded_model(client, name):
    assert transcribe(client, wav(silence(0.2)), model=name).text == ""


def test_a_hub_id_can_be_looked_up(client):
    assert client.models.retrieve("openai/whisper-tiny").id == "openai/whisper-tiny"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("openai/whisper-base")


def test_keywords_join_the_lists_that_were_read_at_the_start(client, tiny):
    found = transcribe(client, keywords=["Ada", "New York"], temperature=0.2, response_format="verbose_json")
    expected = tiny.transcribe(
        HELLO, glossary=["Ada", "New York", "Hale"], replace={"model": "gadget"}, temperature=[0.2, 0.5]
    )
    assert found.text == expected.text and "gadget" in found.text
    assert found.segments[0].avg_logprob == expected.segments[0].avg_logprob


def test_languages_limit_detection_and_the_one_found_is_told(client):
    found = transcribe(client, SAMPLES / "german.flac", model="gpt-transcribe", languages=["fr", "nl"])
    assert [language.code for language in found.languages] in (["fr"], ["nl"])


@pytest.mark.parametrize(
    ("fields", "param"), [({"include": ["logprobs"]}, "include"), ({"languages": ["en", "Klingon"]}, "languages")]
)
def test_a_field_that_cannot_be_met_is_refused_by_name(client, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        transcribe(client, **fields)
    assert caught.value.param == param


def test_a_field_without_effect_gets_a_warning(client):
    quiet = wav(silence(0.2))
    (warning,) = transcribe(client, quiet, chunking_strategy={"type": "server_vad", "threshold": 0.9}).warnings
    assert warning.startswith("chunking_strategy")
    assert "warnings" not in transcribe(client, quiet, chunking_strategy="auto").to_dict()


def test_a_field_of_another_server_or_in_the_wrong_form_gets_a_warning(client):
    answer = post(client, wav(silence(0.2)), beam_size="5", **{"language[]": "de"})
    assert answer.json()["warnings"] == ["beam_size, language[] have no effect on this server."]


@pytest.mark.parametrize("field", ["languages", "languages[]", "languages[0]"])
def test_a_list_is_read_in_each_form_that_clients_send(client, field):
    answer = post(client, (SAMPLES / "yes.wav").read_bytes(), model="gpt-transcribe", **{field: "de"}).json()
    assert answer["languages"] == [{"code": "de"}] and "warnings" not in answer


def test_a_cut_prompt_is_told_in_every_format(client):
    quiet = wav(silence(0.2))
    fields = {"prompt": LONG_PROMPT, "keywords": ["東京 100%", *map(str, range(100))]}
    (warning,) = transcribe(client, quiet, **fields).warnings
    assert "capped at 223 tokens" in warning and "東京 100%" in warning
    assert transcribe(client, quiet, response_format="verbose_json", **fields).warnings == [warning]
    (done,) = transcribe(client, quiet, stream=True, **fields)
    assert done.warnings == [warning]
    assert unquote(post(client, quiet, response_format="srt", **fields).headers["x-whisper-spec-warning"]) == warning
    assert len(post(client, quiet, keywords="東" * 9000).headers["x-whisper-spec-warning"]) < 3000


def test_a_cut_prompt_is_told_in_a_realtime_session(client):
    with client.realtime.connect(extra_query={"intent": "transcription"}) as connection:
        settings = {"transcription": {"prompt": LONG_PROMPT}, "turn_detection": None}
        connection.session.update(session={"type": "transcription", "audio": {"input": settings}})
        connection.input_audio_buffer.append(audio="AAAA" * 3200)
        connection.input_audio_buffer.commit()
        for ending in (".updated", ".completed"):
            (warning,) = next(event for event in connection if event.type.endswith(ending)).warnings
            assert "capped at 223 tokens" in warning


def test_a_stream_has_comments_while_it_waits_and_the_client_passes_over_them(client):
    assert post(client, HELLO.read_bytes(), stream="true").text.startswith(": keep-alive\n\n")
    *deltas, done = transcribe(client, stream=True)
    assert "".join(delta.delta for delta in deltas) == done.text != ""


def test_audio_over_the_limit_is_refused_whether_or_not_its_header_tells(client, tmp_path):
    headerless = write_media(tmp_path / "long.aac", [[(0, np.concatenate([sample("yes.wav"), silence(31)]))]], "aac")
    refusals = (
        post(client, wav(silence(31)), stream="true"),
        post(client, wav(np.zeros((16 * RATE, 2))), split_channels="true"),
        post(client, headerless.read_bytes()),
    )
    assert {(answer.status_code, answer.json()["error"]["code"]) for answer in refusals} == {(413, "audio_too_long")}
    wait_for_metric(client, "active_requests", 0)


@pytest.mark.parametrize(("declared_seconds", "n_read"), [(None, 6), (1, 6), (8, 1)])
def test_reading_stops_as_soon_as_the_limit_is_known_to_be_passed(declared_seconds, n_read):
    blocks = iter([np.zeros((2, RATE))] * 20)
    reader = SimpleNamespace(declared_seconds=declared_seconds, notices=[], blocks=lambda: blocks)
    with pytest.raises(TooLongError, match="each channel"):
        list(LimitedReader(reader, LengthLimit(10, counts_channels=True)).blocks())
    assert len(list(blocks)) == 20 - n_read


@pytest.mark.parametrize(("origin", "allowed"), [(ORIGIN, ORIGIN), ("https://stranger.example", None)])
def test_only_the_listed_origins_may_call_from_a_browser(client, origin, allowed):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,x-stainless-os"}
    preflight = HTTP.options(f"{client.base_url}audio/transcriptions", headers={"Origin": origin} | asked)
    refusal = post(client, b"not audio", {"Origin": origin})
    assert preflight.is_success == bool(allowed)
    assert [answer.headers.get("access-control-allow-origin") for answer in (preflight, refusal)] == [allowed] * 2


def test_health_answers_head(client):
    answer = HTTP.head(str(client.base_url.join("/health")))
    assert (answer.status_code, answer.content) == (200, b"")


def test_the_access_log_has_each_requests_id_and_none_of_its_text(server, client):
    answer = transcribe(client, prompt="classified", extra_query={"key": KEY})
    entry = logged(server, answer._request_id)
    assert (entry["method"], entry["path"], entry["status"]) == ("POST", "/v1/audio/transcriptions", 200)
    assert not any(secret in server.log.read_text() for secret in (KEY, "classified", "gadget"))

    with client.realtime.connect(extra_query={"intent": "transcription"}, extra_headers={"x-request-id": "live-1"}):
        pass
    assert logged(server, "live-1")["status"] == 101


def test_a_clients_id_is_kept_if_it_is_plain_and_its_path_stays_on_one_line(server, client):
    url = f"{client.base_url}models/a%0Ab"
    assert HTTP.get(url, headers={"x-request-id": "proxy-7"}).headers["x-request-id"] == "proxy-7"
    assert logged(server, "proxy-7")["path"] == "/v1/models/a\nb"
    assert HTTP.get(url, headers={"x-request-id": 'a "b"'}).headers["x-request-id"].startswith("req_")


def test_a_wyoming_client_that_ignores_an_error_is_not_left_waiting(server):
    with socket.create_connection(("127.0.0.1", server.wyoming_port), timeout=60) as connection:
        send(connection, request(bytes(9000), language="Klingon"))
        events = list(iter(partial(read_event, connection.makefile("rb")), None))
    assert [event.type for event in events] == ["error"]


def test_a_misspelt_variable_is_named_without_its_value(cli, monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_APIKEY", "secret")
    monkeypatch.setenv("WHISPER_SPEC_WYOMING_HOST", "127.0.0.1")  # with no port, so that it stops
    _, _, err = cli("serve")
    assert err.count("has no effect") == 1 and "WHISPER_SPEC_APIKEY" in err and "secret" not in err


def test_a_wrong_value_in_the_environment_is_named(cli, monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_PORT", "eighty")
    status, _, err = cli("serve")
    assert status == 2 and "WHISPER_SPEC_PORT" in err
