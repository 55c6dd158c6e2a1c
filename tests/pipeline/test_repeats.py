import numpy as np
import pytest

from tests.support.speech import corpus, read, silence, words


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "takes", "gap_seconds"),
    [("1688-142285-0002", 2, 0.5), ("237-134500-0003", 4, 0.3), ("237-134500-0001", 6, 0.4)],
)
def test_takes_that_the_model_writes_once_are_all_kept(base, name, takes, gap_seconds):
    (row,) = (row for row in corpus("librispeech-clean") + corpus("librispeech-other") if row["audio"].stem == name)
    take = np.concatenate([read(row["audio"])[0], silence(gap_seconds)])
    transcript = base.transcribe(np.tile(take, takes), language="en")
    assert round(len(words(transcript.text)) / len(words(row["text"]))) == takes
