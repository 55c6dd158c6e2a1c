import pytest

from tests.support.speech import SAMPLES, without_stats
from whisper_spec import WhisperSpecError
from whisper_spec.whisper.row import WhisperRow

PATHS = [SAMPLES / name for name in ("lighthouse.mp3", "german.flac", "hello.wav", "weather.flac")]


@pytest.mark.filterwarnings("ignore:Memory ran out")
@pytest.mark.parametrize(("error", "message"), [(KeyError(7), "decoding failed near"), (MemoryError(), "memory ran")])
def test_a_window_that_raises_fails_only_its_own_recording(tiny, monkeypatch, error, message):
    expected = [without_stats(transcript) for transcript in tiny.transcribe_many(PATHS)]
    german, commit = 50_261, WhisperRow.commit

    def fail_in_german(row, *arguments, **keywords):
        if german in row.tokens and len(row.tokens) > 8:
            raise error
        commit(row, *arguments, **keywords)

    monkeypatch.setattr(WhisperRow, "commit", fail_in_german)
    results = list(tiny.transcribe_many(PATHS))
    failure = results.pop(1)
    assert isinstance(failure, WhisperSpecError) and "german.flac" in str(failure) and message in str(failure)
    assert [without_stats(transcript) for transcript in results] == [expected[0], *expected[2:]]
