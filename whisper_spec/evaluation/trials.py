"""Timing one recording through one contestant."""

from time import perf_counter

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio
from whisper_spec.backends.hardware import computing
from whisper_spec.errors import AudioError
from whisper_spec.evaluation.contestants import Baseline, Contestant
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.outcome import Trial
from whisper_spec.options import DecodeOptions
from whisper_spec.window import Window


def run_contestant(contestant: Contestant, item: Item, options: DecodeOptions) -> tuple[Trial, list[Window]]:
    """Also returns the windows, with the tokens of every attempt."""
    options = options.changed(contestant.changes)
    first_segment_seconds = None
    started = perf_counter()
    for update in contestant.engine.run([item.audio], options, eager=True, trace=True):
        if update.segments and first_segment_seconds is None:
            first_segment_seconds = perf_counter() - started
    seconds = perf_counter() - started

    recording = update.recording
    if recording.error:
        raise recording.error
    transcript = recording.transcript()
    audio_seconds = options.seconds_in_clips(transcript.duration)
    if item.clip and not audio_seconds:
        raise AudioError(f"{item.name}: its start is past its end, at {transcript.duration:.1f} s.")
    windows = recording.trace or []
    trial = Trial(
        text=transcript.text,
        language=transcript.language,
        audio_seconds=audio_seconds,
        seconds=seconds,
        first_segment_seconds=first_segment_seconds,
        stats=transcript.stats,
        window_languages=frozenset(window.language for window in windows if window.language),
    )
    return trial, windows


def run_baseline(baseline: Baseline, item: Item, options: DecodeOptions, threads: int) -> Trial:
    language = options.languages[0] if len(options.languages) == 1 else None
    started = perf_counter()
    with open_audio(item.audio, track=options.audio_track) as reader:
        samples = read_mono(reader.blocks())

    texts = []
    for start_seconds, end_seconds in options.clips:
        first_sample = round(start_seconds * SAMPLE_RATE)
        end_sample = round(min(end_seconds * SAMPLE_RATE, len(samples)))
        if first_sample >= end_sample:
            continue
        clip = samples[first_sample:end_sample]
        with computing(threads):
            texts.append(baseline.transcribe(clip, language, options.task, options.timestamps))
    seconds = perf_counter() - started

    audio_seconds = options.seconds_in_clips(len(samples) / SAMPLE_RATE)
    return Trial(" ".join(texts), language, audio_seconds, seconds)
