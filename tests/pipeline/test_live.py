"""Live input, on real models."""

import gc
import itertools

import numpy as np
import pytest

from tests.support.speech import RATE, sample, silence
from whisper_spec import WhisperSpecError, WhisperSpecWarning
from whisper_spec.audio.resampler import Resampler
from whisper_spec.pipeline import live_session
from whisper_spec.pipeline.scheduler import Scheduler
from whisper_spec.pipeline.source import Reading
from whisper_spec.window import Window


@pytest.fixture(scope="module")
def talk():
    return np.concatenate([silence(1.3), sample("hello.wav"), silence(2), sample("weather.flac")])


@pytest.fixture
def work_seconds(monkeypatch):
    """Sets how long each call's work seems to take."""

    def set_to(seconds):
        ticks = itertools.count()
        monkeypatch.setattr(live_session, "perf_counter", lambda: next(ticks) * seconds)

    set_to(0)
    return set_to


def run(session, audio, sizes):
    updates, start = [], 0
    for size in itertools.cycle(sizes):
        if start >= len(audio):
            return updates + session.finish()
        updates += session.feed(audio[start : start + size])
        start += size


def finals(updates):
    return [update for update in updates if update.final]


@pytest.fixture(scope="module")
def offline(tiny, talk):
    return tiny.transcribe(talk, language="en", pause=0.5, word_timestamps=True)


@pytest.mark.parametrize("sizes", [[10**7], [1, 0, 333, 8191, 20000]])
def test_finals_are_the_offline_transcript_however_the_sound_is_divided(tiny, talk, offline, sizes, work_seconds):
    session = tiny.live(language="en", word_timestamps=True)
    updates = finals(run(session, talk, sizes))
    assert len(updates) >= 2 and "".join(update.text for update in updates) == offline.text
    assert [segment for update in updates for segment in update.segments] == offline.segments
    assert 1.1 < updates[0].start < 1.9 and updates[0].words[0].start == updates[0].start
    assert session.stats.draft == "hypothesis" and session.stats.accepted > 0


def test_integers_at_another_rate_give_the_offline_transcript(tiny, talk):
    pcm = (np.interp(np.arange(0, len(talk), RATE / 44100), np.arange(len(talk)), talk) * 32767).astype(np.int16)
    updates = run(tiny.live(language="en", sample_rate=44100, partials=False), pcm[:, None], [441, 5000])
    offline = tiny.transcribe(pcm, sample_rate=44100, language="en", pause=0.5)
    assert [segment for update in updates for segment in update.segments] == offline.segments != []


def test_resampling_does_not_depend_on_the_chunks():
    sound = np.random.default_rng(0).normal(size=(1, 30000)).astype(np.float32)

    def resampled(n_chunks):
        resampler = Resampler()
        blocks = [
            block for chunk in np.array_split(sound, n_chunks, 1) for block in resampler.feed_samples(chunk, 22050)
        ]
        return np.concatenate([*blocks, *resampler.flush()], axis=1)

    assert np.array_equal(resampled(1), resampled(977))


def test_partials_grow_while_the_speaker_talks_and_the_final_comes_with_the_pause(tiny, work_seconds):
    session = tiny.live()
    speech = np.concatenate([sample("hello.wav"), silence(0.8)])
    updates = [update for start in range(0, len(speech), 1600) for update in session.feed(speech[start : start + 1600])]
    assert updates[-1].final and updates[-1].language == "en" and session.finish() == session.finish() == []
    partials = list(itertools.takewhile(lambda update: not update.final, updates))
    assert len(partials) >= 3 and max(update.stable for update in partials) > 0
    for before, update in itertools.pairwise(partials):
        assert update.text[: update.stable] == before.text[: update.stable] and update.end > before.end
    assert session._recording.partials.stats.accepted > 0


def test_a_slow_machine_skips_partials_and_warns_but_loses_no_sound(tiny, talk, offline, work_seconds):
    work_seconds(4)
    with pytest.warns(WhisperSpecWarning, match="fallen .* behind") as caught:
        updates = run(tiny.live(language="en"), talk, [8000])
    assert len(updates) <= len(finals(updates)) + 1 and len(caught) == 1
    assert "".join(update.text for update in updates) == offline.text


@pytest.mark.filterwarnings("error")
def test_a_long_chunk_done_faster_than_speech_is_not_falling_behind(tiny, work_seconds):
    session = tiny.live(language="en")
    work_seconds(15)
    session.feed(silence(40))
    work_seconds(0.3)
    assert session.feed(silence(0.1)) == []


@pytest.mark.slow
def test_speech_with_no_pause_and_long_silence_hold_no_more_than_a_window(tiny):
    speech = sample("lighthouse.mp3")
    frames = speech[: len(speech) // 512 * 512].reshape(-1, 512)
    unbroken = frames[frames.std(axis=1) > 0.1 * frames.std()].ravel()
    audio = np.concatenate([unbroken, unbroken, silence(60)])
    session = tiny.live(language="en", partials=False)
    updates = []
    for start in range(0, len(audio), RATE):
        updates += session.feed(audio[start : start + RATE])
        assert session._recording.source.waiting_seconds < 32
    assert "".join(update.text for update in updates) == tiny.transcribe(audio, language="en", pause=0.5).text
    assert updates[0].end - updates[0].start > 15 and session._recording.source.waiting_seconds < 1
    gc.collect()
    assert not any(type(each) is Window and each.stats is session.stats for each in gc.get_objects())
    assert not session._recording.assembler.segments


def search_all(source):
    while source.can_search:
        source.search_next_chunk()


def test_a_stream_far_ahead_of_the_model_waits_behind_a_speaker(tiny):
    engine, options = tiny._engine, tiny._defaults.changed({"language": "en", "batch_size": 2})
    scheduler = Scheduler(engine.new_batch(options))
    flood, speaker = (engine.open_live(engine.prepare(options.for_live()), None) for _ in range(2))
    utterance = np.concatenate([sample("yes.wav"), silence(1)])
    flood.source.feed(np.tile(utterance, 60))
    speaker.source.feed(np.tile(utterance, 5))
    for recording in (flood, speaker):
        scheduler.add(recording)
        search_all(recording.source)
    assert flood.source.searched_seconds < flood.source.duration / 2
    finals = []
    while len(finals) < 5:
        assert scheduler.step()
        finals += speaker.take_updates()
    assert flood.stats.windows <= 1


def test_live_input_goes_before_files_on_a_shared_scheduler(tiny):
    engine, options = tiny._engine, tiny._defaults.changed({"language": "en", "batch_size": 2})
    scheduler = Scheduler(engine.new_batch(options))
    live = engine.open_live(engine.prepare(options.for_live()), None)
    file = engine.open(sample("lighthouse.mp3"), engine.prepare(options), Reading())
    scheduler.add(file)
    scheduler.add(live)
    for _ in range(3):
        scheduler.step()
    live.source.feed(np.concatenate([sample("yes.wav"), silence(1)]))
    search_all(live.source)
    while not any(update.text for update in live.take_updates()):
        assert scheduler.step()
    assert file.stats.windows == 1 and not file.assembler.segments


def test_live_input_that_never_lets_up_does_not_starve_a_file(tiny):
    engine, options = tiny._engine, tiny._defaults.changed({"language": "en", "batch_size": 2})
    scheduler = Scheduler(engine.new_batch(options))
    live = engine.open_live(engine.prepare(options.for_live()), None)
    file = engine.open(sample("yes.wav"), engine.prepare(options), Reading())
    scheduler.add(file)
    scheduler.add(live)
    while not file.assembler.segments:
        while live.source.waiting_seconds < 20:
            live.source.feed(np.concatenate([sample("yes.wav"), sample("yes.wav"), silence(1)]))
            search_all(live.source)
        assert live.is_live and scheduler.step()
    assert 8 <= live.stats.windows < 16


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        (b"ab", "frombuffer"),
        (np.zeros((9, 2)), "one channel"),
        ([np.nan], "NaN"),
        ("a", "not audio"),
        ([900, -1200], "int16"),
    ],
)
def test_a_bad_chunk_is_named_and_the_session_goes_on(tiny, chunk, message):
    session = tiny.live(language="en")
    with pytest.raises(WhisperSpecError, match=message):
        session.feed(chunk)
    assert finals(run(session, sample("yes.wav"), [RATE]))
    with pytest.raises(WhisperSpecError, match="finished"):
        session.feed(silence(1))


@pytest.mark.parametrize("options", [{"vad": False}, {"split_channels": True}, {"sample_rate": 16}])
def test_options_that_cannot_work_live_are_refused(tiny, options):
    with pytest.raises(WhisperSpecError):
        tiny.live(**options)


@pytest.mark.filterwarnings("ignore::whisper_spec.WhisperSpecWarning")
def test_a_session_keeps_only_its_last_hundred_warnings(tiny):
    session = tiny.live()
    for number in range(250):
        session._recording.warnings.extend([f"number {number}."])
    assert len(session.warnings) == 100 and "number 249." in session.warnings[-1]
