"""Compare's timing, and its wrong guesses."""

from dataclasses import replace

import pytest

from tests.support.speech import SAMPLES
from whisper_spec.options import DecodeOptions

pytest.importorskip("gradio", reason="needs the demo extra")


@pytest.mark.slow
def test_a_slow_first_run_and_a_machine_that_speeds_up_favour_neither_side(base, monkeypatch):
    from whisper_spec.web import comparison, comparison_view
    from whisper_spec.web.run import Run

    trace = comparison._trace
    seconds = iter([1.0, 0.5, 0.48, 0.46, 0.44, 0.42, 0.40, 0.38, 0.36, 0.34])

    def with_made_up_time(*arguments):
        recording = trace(*arguments)
        time = next(seconds)
        recording.stats = replace(recording.stats, seconds=time, verify_seconds=time, draft_seconds=0)
        return recording

    monkeypatch.setattr(comparison, "_trace", with_made_up_time)
    run = Run(print)
    comparison.compare(base._engine, SAMPLES / "yes.wav", DecodeOptions(), run)
    plain, drafted = run.comparison.plain, run.comparison.drafted
    assert all(stats.drafted for stats in drafted) and not any(stats.drafted for stats in plain)
    assert sum(stats.seconds for stats in plain) == pytest.approx(sum(stats.seconds for stats in drafted))
    assert comparison_view.comparison(run.comparison).count("about even") == 2


@pytest.mark.slow
def test_a_wrong_guess_is_shown_as_whole_characters_or_named(base):
    from whisper_spec.web.comparison import _wrong_guess

    family = base._engine.models.family
    encode = family.vocabulary.encode
    first, *rest = encode("鬱")
    assert rest and "\ufffd" in family.detokenize([first])
    assert _wrong_guess(encode("は"), [first, *rest, *encode("です")], family) == "鬱"
    assert _wrong_guess([*encode("は"), first], rest, family) == "鬱"
    assert _wrong_guess(encode("は"), [first], family) == "(part of a character)"
    assert _wrong_guess(encode("は"), encode(" "), family) == "(a space)"
