"""What each of Whisper's safeguards is worth: the errors and the time with it switched off.

Run it from the checkout: python -m apps.safeguard_benchmark --help
"""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import click
import numpy as np

import whisper_spec
from tests.support import sounds
from whisper_spec.compat.samples import read_samples
from whisper_spec.evaluation.scoring import Scorer
from whisper_spec.families.whisper import repairs
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.decoding import WindowDecoding
from whisper_spec.families.whisper.judge import Judge

_N_RARE_CLIPS = 14
_SAFEGUARDS = {  # each with what decides whether it acts
    "Leaving out": (Judge, "sift"),
    "Silence": (Attempt, "is_silence"),
    "Second attempt": (WindowDecoding, "_deserves_second_attempt"),
    "Without the prompt": (WindowDecoding, "_may_be_misled"),
    "Repetition": (WindowDecoding, "_repeats"),
    "Skipped speech": (repairs, "skipped_parts"),
    "Takes": (Judge, "is_sparse"),
}


class Case(NamedTuple):
    name: str
    audio: Any
    text: str
    options: dict[str, Any]


class Outcome(NamedTuple):
    errors: int
    seconds: float
    acted: set[str]  # the safeguards that may have changed it


def _cases(manifest: Path, hard_every: int) -> Iterator[Case]:
    rows = [row for row in map(json.loads, manifest.read_bytes().splitlines()) if row.get("text") and "language" in row]
    for index, row in enumerate(rows):
        case = Case(f"{manifest.parent.name}/{row['audio']}", manifest.parent / row["audio"], row["text"], {})
        case.options["language"] = row["language"]
        yield case
        if hard_every and index % hard_every == 0 and 1.5 < row.get("duration", 0) < 10:
            yield from _made_hard(case, n_takes=2 + index // hard_every % 5)


def _made_hard(case: Case, n_takes: int) -> Iterator[Case]:
    """The inputs that the safeguards were written for."""
    name, path, text, options = case
    speech = read_samples(path)
    take = np.concatenate([speech, _silence(0.375)])
    yield Case(f"{name}, {n_takes} takes", np.tile(take, n_takes), " ".join([text] * n_takes), options)
    yield Case(f"{name}, its own prompt", speech, text, options | {"initial_prompt": text.capitalize()})
    yield Case(f"{name}, in noise", sounds.under(sounds.hiss(60), np.tile(take, 2), 3), f"{text} {text}", options)
    yield Case(f"{name}, under music", sounds.under(sounds.chords(10), speech, 5), text, options)


def _without_speech() -> Iterator[Case]:
    for name in ("music", "chords", "hiss"):
        for seconds in (8, 35):
            for vad in (True, False):
                sound = getattr(sounds, name)(seconds).astype(np.float32)
                yield Case(f"{seconds} s of {name}, vad={vad}", sound, "", {"language": "en", "vad": vad})


def _rare_cases(manifest: Path, *word_manifests: Path) -> Iterator[Case]:
    """Inputs for the safeguards that nothing else sets off: music like a voice, takes in loud noise, gibberish, and
    each word of `word_manifests` alone between two sentences."""
    english = {"language": "en"}
    generator = np.random.default_rng(1)
    for index in range(2 * _N_RARE_CLIPS):
        options = english | ({"pause": 0.5} if index % 5 == 0 else {})
        yield Case(f"music {index}", _varied_music(index, generator), "", options)

    rows = [row for row in map(json.loads, manifest.read_bytes().splitlines()) if 2 < row["duration"] < 5]
    clips = [(read_samples(manifest.parent / row["audio"]), row["text"]) for row in rows[:_N_RARE_CLIPS]]
    for index, (speech, text) in enumerate(clips):
        other, other_text = clips[index - 1]
        takes = np.tile(np.concatenate([speech, _silence(0.7)]), 3)
        noisy = sounds.under(sounds.hiss(60), takes, (0, 5, 8)[index % 3])
        yield Case(f"noisy takes {index}", noisy, " ".join([text] * 3), english)
        ends_backwards = np.concatenate([speech, _silence(0.3), other, _silence(0.5), speech[::-1][:32_000]])
        yield Case(f"ends backwards {index}", ends_backwards, f"{text} {other_text}", english)

    words = [word for word_manifest in word_manifests for word in _cases(word_manifest, hard_every=0)]
    for index, word in enumerate(words):
        (before, first_text), (after, last_text) = (clips[(index + step) % len(clips)] for step in (0, 1))
        pause = _silence(5 if index % 3 else 1)
        audio = np.concatenate([before, pause, read_samples(word.audio), pause, after])
        yield Case(f"{word.name} alone", audio, f"{first_text} {word.text} {last_text}", english)


def _varied_music(index: int, generator: np.random.Generator) -> np.ndarray:
    """At a random speed, some with a drum, and some with a tone that wavers like a singer."""
    notes = (sounds.music, sounds.chords)[index % 2](12).astype(np.float32)
    music = np.interp(np.arange(0, len(notes) - 1, generator.uniform(0.5, 1.6)), np.arange(len(notes)), notes)
    if index % 3 == 0:
        music += np.resize(np.concatenate([sounds.click(), _silence(0.4)]), len(music))
    if index % 4 > 1:
        seconds = np.arange(len(music)) / sounds.RATE
        hertz = generator.uniform(150, 400) * (1 + 0.02 * np.sin(2 * np.pi * 5.5 * seconds))
        phase = 2 * np.pi * np.cumsum(hertz) / sounds.RATE
        is_singing = np.sin(2 * np.pi * generator.uniform(0.1, 0.6) * seconds) > 0.6
        music += 0.1 * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 9)) * is_singing
    return music.astype(np.float32)


def _silence(seconds: float) -> np.ndarray:
    return np.zeros(int(seconds * sounds.RATE), np.float32)


@contextmanager
def _watching(acted: set[str], off: str | None) -> Iterator[None]:
    """Adds to `acted` each safeguard that finds something to do. The one that is `off` finds nothing."""

    def watched(name: str, find: Any) -> Any:
        def call(*arguments: Any) -> Any:
            if found := [] if name == off else find(*arguments):
                acted.add(name)
            return found

        return call

    with ExitStack() as stack:
        for name, (owner, attribute) in _SAFEGUARDS.items():
            find = getattr(owner, attribute)
            in_place = property(watched(name, find.fget)) if isinstance(find, property) else watched(name, find)
            stack.enter_context(patch.object(owner, attribute, in_place))
        yield


def _run(transcriber: Any, scorer: Scorer, case: Case, off: str | None = None) -> Outcome:
    acted: set[str] = set()
    changes = {"temperature": [0.0]} if off == "Fallback" else {}
    with _watching(acted, off):
        transcript = transcriber.transcribe(case.audio, **case.options, **changes)
    if transcript.stats.fallbacks:
        acted.add("Fallback")
    return Outcome(scorer(case.text, transcript.text, case.options["language"]).errors, transcript.stats.seconds, acted)


def _table_row(name: str, pairs: list[tuple[Outcome, Outcome]]) -> str:
    saved = sum(max(off.errors - on.errors, 0) for on, off in pairs)
    caused = sum(max(on.errors - off.errors, 0) for on, off in pairs)
    seconds = sum(on.seconds - off.seconds for on, off in pairs)
    return f"| {name} | {len(pairs)} | {saved} | {caused} | {seconds:+.1f} |"


@click.command()
@click.argument("manifests", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--model", default="base", show_default=True)
@click.option("--hard-every", default=10, show_default=True, help="Make hard inputs of every Nth short clip. 0: none.")
@click.option("--rare", is_flag=True, help="In place of the files, inputs for the rarest safeguards, made from them.")
@click.option("--threads", type=int)
def main(manifests: tuple[Path, ...], model: str, hard_every: int, rare: bool, threads: int | None) -> None:
    """Transcribes every file, and then again without each safeguard that acted on it. MANIFESTS are JSON Lines with
    audio, text, language and duration. Each file whose errors changed is named on standard error."""
    warnings.simplefilter("ignore", whisper_spec.WhisperSpecWarning)
    transcriber = whisper_spec.Transcriber(model, threads=threads)
    scorer = Scorer(by_digit=True)
    if rare:
        cases = list(_rare_cases(*manifests))
    else:
        cases = [case for manifest in manifests for case in _cases(manifest, hard_every)]
        cases += _without_speech() if hard_every else ()
    _run(transcriber, scorer, cases[0])

    pairs: dict[str, list[tuple[Outcome, Outcome]]] = defaultdict(list)
    baseline = []
    for case in cases:
        on = _run(transcriber, scorer, case)
        baseline.append(on)
        for name in sorted(on.acted):
            off = _run(transcriber, scorer, case, name)
            pairs[name].append((on, off))
            if off.errors != on.errors:
                click.echo(f"{name}: {case.name}: {on.errors} errors, and {off.errors} without it", err=True)

    n_errors, seconds = sum(on.errors for on in baseline), sum(on.seconds for on in baseline)
    print(f"{model}: {len(cases)} inputs, {n_errors} errors, {seconds:.0f} s\n")
    print("| Safeguard | Inputs acted on | Errors saved | Errors caused | Seconds added |")
    print("|---" * 5 + "|")
    for name in [*_SAFEGUARDS, "Fallback"]:
        print(_table_row(name, pairs[name]))


if __name__ == "__main__":
    main()
