"""Sources that have nothing yet, as with live input."""

import io
import threading
from collections import deque
from concurrent.futures import wait

import numpy as np
import pytest

from tests.support.speech import SAMPLES, sample, silence, without_stats
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.scheduler import Scheduler
from whisper_spec.pipeline.source import FileSource, Reading, Source


class FedSource(Source):
    """Has only the cuts that the test has given it."""

    def __init__(self):
        super().__init__()
        self.cuts = deque()
        self.is_open = True

    def take(self):
        return self.cuts.popleft() if self.cuts else None

    def has_ended(self):
        return not self.is_open and not self.cuts

    def close(self):
        self.is_open = False


def run_until_idle(scheduler):
    while scheduler.step():
        pass


def schedule(engine, source, options):
    scheduler = Scheduler(engine.new_batch(options))
    recording = Recording("live", source, engine.prepare(options), engine.new_stats(options))
    scheduler.add(recording)
    return scheduler, recording


@pytest.mark.parametrize("language", ["en", None])
def test_a_source_with_nothing_yet_is_not_finished_and_gives_the_files_transcript_in_the_end(tiny, language):
    audio = np.concatenate([sample("hello.wav"), silence(4), sample("weather.flac")])
    options, source = DecodeOptions(language=language, pause=3, padding="table"), FedSource()
    file = FileSource(audio, options, Reading())
    first, second = iter(file.take, None)
    scheduler, recording = schedule(tiny._engine, source, options)

    assert not scheduler.step() and not recording.done
    source.cuts.append(first)
    run_until_idle(scheduler)
    update = recording.update()
    assert not update.done
    assert bool(update.segments) == bool(language)  # or the window waits for more speech to tell the language by

    source.cuts.append(second)
    run_until_idle(scheduler)
    assert not recording.update().done
    source.duration = file.duration
    source.close()
    run_until_idle(scheduler)
    assert recording.update().done
    assert without_stats(recording.transcript()) == without_stats(tiny.transcribe(audio, language=language, pause=3))


def test_a_source_with_nothing_yet_holds_up_no_other_recording(tiny):
    engine, options = tiny._engine, DecodeOptions(batch_size=1)
    scheduler, waiting = schedule(engine, FedSource(), options)
    other = engine.open(sample("hello.wav"), engine.prepare(options), Reading())
    scheduler.add(other)
    run_until_idle(scheduler)
    assert other.update().done and not waiting.update().done
    assert "small model" in other.transcript().text


def test_a_file_that_is_slow_to_read_says_nothing_yet_if_told_not_to_wait():
    has_arrived = threading.Event()

    class SlowFile(io.BytesIO):
        def read(self, *size):
            assert has_arrived.wait(60)
            return super().read(*size)

    file = SlowFile((SAMPLES / "hello.wav").read_bytes())
    source = FileSource(file, DecodeOptions(vad=False), Reading(ahead=1, waits=False))
    assert source.take() is None and not source.has_ended()

    has_arrived.set()
    cuts = []
    while not source.has_ended():
        cuts += filter(None, [source.take()])
        wait(source._cuts._pending, timeout=60)
    (cut,) = cuts
    assert source.error is None and np.array_equal(cut.audio.samples, sample("hello.wav"))


def test_digital_silence_gives_no_window_to_hold_in_memory():
    audio = np.concatenate([sample("hello.wav"), np.zeros(300 * 16_000, np.float32)])
    source = FileSource(audio, DecodeOptions(vad=False), Reading())
    assert len(list(iter(source.take, None))) == 1
    assert source.has_ended() and source.duration == len(audio) / 16_000
