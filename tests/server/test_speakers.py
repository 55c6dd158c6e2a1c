import openai
import pytest
from openai.types.audio import TranscriptionDiarized, TranscriptionTextSegmentEvent

from tests.server.serving import serving
from tests.support.speech import SAMPLES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(voice_model):
    with serving("--speaker-model", voice_model) as (_, client):
        yield client


@pytest.fixture(scope="module")
def whole(client):
    return diarize(client)


def diarize(client, **fields):
    fields = {"response_format": "diarized_json", "chunking_strategy": "auto"} | fields
    return client.audio.transcriptions.with_raw_response.create(
        model="gpt-4o-transcribe-diarize", file=SAMPLES / "interview.mp3", **fields
    )


def test_openais_client_gets_speakers(client, whole):
    answer = TranscriptionDiarized.model_validate_json(whole.text)
    assert list(dict.fromkeys(segment.speaker for segment in answer.segments)) == ["A", "B"]
    assert " ".join(segment.text for segment in answer.segments) == answer.text

    alone = diarize(client, extra_body={"num_speakers": 1}).parse()
    assert {segment.speaker for segment in alone.segments} == {"A"}
    assert "<v Speaker 2>" in diarize(client, response_format="vtt", extra_body={"diarize": True}).text

    streamed_text = {"stream": True, "response_format": "text", "extra_body": {"diarize": True}}
    for fields, cause in [(streamed_text, "Use diarized_json"), ({"extra_body": {"num_speakers": "few"}}, "few")]:
        with pytest.raises(openai.BadRequestError, match=cause):
            diarize(client, **fields)


def test_a_stream_gives_the_text_and_then_the_segments_with_their_speakers(client, whole):
    whole = whole.parse()
    *events, done = diarize(client, stream=True).parse()
    n_deltas = len(events) - len(whole.segments)
    assert "".join(event.delta for event in events[:n_deltas]) == done.text == whole.text
    segments = [TranscriptionTextSegmentEvent.model_validate(event.to_dict()) for event in events[n_deltas:]]
    assert [segment.to_dict() for segment in segments] == [segment.to_dict() for segment in whole.segments]
    assert {segment.speaker for segment in segments} == {"A", "B"}


def test_a_server_without_its_voice_model_says_so_and_goes_on(tmp_path):
    from huggingface_hub import snapshot_download

    tiny = snapshot_download("openai/whisper-tiny", local_files_only=True, allow_patterns="config.json")
    with serving(
        "--padding", "table", model=tiny, environment={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    ) as (_, client):
        with pytest.raises(openai.BadRequestError) as caught:
            diarize(client)
        assert caught.value.code == "speaker_model_unavailable"
        assert "bread" in diarize(client, response_format="text").text
