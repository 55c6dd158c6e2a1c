"""Every option, declared and checked once. The API and the command line both build these objects."""

import difflib
import math
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self

from whisper_spec.errors import OptionError
from whisper_spec.languages import chinese_script, language_codes
from whisper_spec.times import parse_seconds

StrPath = str | os.PathLike[str]
Pairs = tuple[tuple[str, str], ...]
Spellings = StrPath | Mapping[str, str] | Iterable[tuple[str, str]]  # wrong and right ones

LIVE_PAUSE_SECONDS = 0.5
CUE_FORMATS = ("srt", "vtt")
CUE_OPTIONS = ("max_line_width", "max_line_count", "max_words_per_line", "highlight_words", "speaker_labels")
SPEAKER_COUNTS = ("num_speakers", "min_speakers", "max_speakers")
SPEAKER_OPTIONS = frozenset({"diarize", *SPEAKER_COUNTS, "speaker_turns", "speaker_model", "voices"})
_MAX_OFFSET_SECONDS = 1e8

# Options of faster-whisper, openai-whisper and transformers.
_PEERS_NAMES = {
    "chunk_length": "max_speech",
    "compute_type": "precision",
    "cpu_threads": "threads",
    "device_index": 'device="cuda:N"',
    "download_root": "model_dir",
    "fp16": 'precision="float16"',
    "hotwords": "glossary",
    "log_prob_threshold": "logprob_threshold",
    "max_speech_duration_s": "max_speech",
    "min_silence_duration_ms": "min_silence, in seconds",
    "min_speech_duration_ms": "min_speech, in seconds",
    "model_size_or_path": "model",
    "num_beams": "beam_size",
    "prompt": "initial_prompt",
    "return_timestamps": "timestamps",
    "sample_len": "max_new_tokens",
    "speech_pad_ms": "speech_pad, in seconds",
    "temperature_increment_on_fallback": "a list of temperatures",
    "vad_filter": "vad",
    "vad_parameters": "vad_threshold, min_speech, max_speech, min_silence and speech_pad",
    "without_timestamps": "timestamps=False",
}


@dataclass(frozen=True)
class Spec:
    kind: type  # bool, int, float or str
    help: str
    choices: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    nullable: bool = False
    metavar: str | None = None
    methods: tuple[str, ...] = ()  # any object that has one of these is taken too
    from_python: Callable[[str, Any], Any] | None = None  # checks a value that is neither text nor a path
    many: bool = False  # several numbers are taken too, in a list or with commas, and kept as a tuple
    takes_auto: bool = False

    def checked(self, name: str, value: Any) -> Any:
        if (value is None and self.nullable) or (self.takes_auto and value == "auto"):
            return value
        if not self.many or not isinstance(value, str | Iterable):
            return self._checked_one(name, value)
        items = map(self._parsed, value.replace(",", " ").split()) if isinstance(value, str) else value
        numbers = tuple(self._checked_one(name, item) for item in items)
        return numbers[0] if isinstance(value, str) and len(numbers) == 1 else numbers

    def _parsed(self, text: str) -> Any:
        try:
            return self.kind(text)
        except ValueError:
            return text

    def _checked_one(self, name: str, value: Any) -> Any:
        if any(hasattr(value, method) for method in self.methods):
            if isinstance(value, type):
                raise OptionError(f"{name} is the class {value.__name__}. Give an instance: {value.__name__}().")
            return value
        if self.from_python and not isinstance(value, str | os.PathLike):
            return self.from_python(name, value)
        if self.choices:
            if str(value).lower() in self.choices:
                return str(value).lower()
            raise OptionError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}.")
        if self.kind in (int, float):
            is_number = isinstance(value, Integral if self.kind is int else Real) and not isinstance(value, bool)
            if is_number and self.low <= value <= self.high:
                return self.kind(value)
            bounds = f" from {self.low:g} to {self.high:g}" if self.high < math.inf else f" of {self.low:g} or more"
            number = "a whole number" if self.kind is int else "a number"
            raise OptionError(f"{name} must be {number}{bounds if self.low > -math.inf else ''}, not {value!r}.")
        if self.kind is bool and not isinstance(value, bool):
            raise OptionError(f"{name} must be True or False, not {value!r}.")
        if self.kind is str and not isinstance(value, str | os.PathLike):
            or_object = f", or an object with a {' method or a '.join(self.methods)} method" if self.methods else ""
            raise OptionError(f"{name} must be text{or_object}, not {value!r}.")
        return value


def _texts(name: str, value: Any) -> tuple[str, ...] | None:
    texts = tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(text, str) for text in texts):
        raise OptionError(f"{name} must be a string or a list of strings, not {reprlib.repr(value)}.")
    return texts or None


def _terms(name: str, value: Any) -> tuple[str, ...] | None:
    terms = _texts(name, value)
    if terms and isinstance(value, set | frozenset):
        return tuple(sorted(terms))  # a set's order changes from run to run, and the transcript would with it
    return terms


def _pairs(name: str, value: Any) -> Pairs | None:
    items = value.items() if isinstance(value, Mapping) else value
    pairs = []
    for item in items if isinstance(items, Iterable) else [items]:
        match item:
            case [str(wrong), str(right)] if wrong.strip() and right.strip():
                pairs.append((wrong.strip(), right.strip()))
            case _:
                raise OptionError(f"{name} takes a file, or pairs of a wrong and a right spelling, not {item!r}.")
    return tuple(pairs) or None


def _name_entries(name: str, value: Any) -> tuple[str, ...] | None:
    return _texts(name, [f"{old}={new or ''}" for old, new in value.items()] if isinstance(value, Mapping) else value)


def _names(given: str | Sequence[str] | None) -> list[str]:
    """Someone who is left unnamed has an empty name."""
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given or ())]


def _seconds(name: str, value: Any) -> float:
    return Spec(float, "").checked(name, value)


def _option(default: Any, kind: type, help: str, **limits: Any) -> Any:
    limits.setdefault("nullable", default is None)
    return field(default=default, metadata={"spec": Spec(kind, help, **limits)})


@dataclass(frozen=True)
class _Options:
    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.checked(name, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {option.name: option.metadata["spec"] for option in fields(cls)}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        for name in changes.keys() - self.specs().keys():
            if name in ModelOptions.specs():
                raise OptionError(f"{name} is fixed when the models are loaded. Give it to Transcriber().")
            if name in _PEERS_NAMES:
                raise OptionError(f"There is no option {name!r}. Here that is {_PEERS_NAMES[name]}.")
            close = difflib.get_close_matches(name, [*self.specs(), *ModelOptions.specs()], n=1)
            raise OptionError(f"There is no option {name!r}." + (f" Did you mean {close[0]}?" if close else ""))
        return replace(self, **changes)


@dataclass(frozen=True)
class ModelOptions(_Options):
    model: StrPath = _option(
        "auto",
        str,
        "Short name or hub id, with any @revision, or a folder. auto is small on a CPU and large-v3 on a big GPU.",
        metavar="NAME",
    )
    draft: Any = _option(  # a name, None, or a `Draft`
        "auto",
        str,
        "What proposes tokens: a model, your own FILE.py:NAME or package.module:NAME, or none for plain decoding.",
        nullable=True,
        metavar="NAME",
        methods=("propose", "for_window"),
    )
    device: str = _option("auto", str, "auto, cpu, cuda, cuda:N or mps.", metavar="NAME")
    precision: str = _option(
        "auto",
        str,
        "For Whisper, auto is int8 on a CPU and float16 on CUDA. For other models it is float32.",
        choices=("auto", "int8", "float32", "float16", "bfloat16"),
    )
    threads: int | None = _option(None, int, "CPU threads. By default, one for each usable core.", low=1, high=1024)
    model_dir: StrPath | None = _option(
        None, str, "Keep named models in this folder, not in the Hugging Face cache.", metavar="FOLDER"
    )
    backend: str = _option("auto", str, "What runs the network: auto, kernels, torch or transformers.", metavar="NAME")
    speaker_model: StrPath | None = _option(
        None, str, "The voice model for --diarize: an ONNX file, or a hub id. By default CAM++.", metavar="NAME"
    )
    prune: str = _option(
        "auto",
        str,
        "Leave out the part of the encoder that does next to nothing. Some words change. auto is on only for stock "
        "turbo and medium in int8.",
        choices=("auto", "on", "off"),
    )

    @property
    def model_folder(self) -> Path | None:
        return Path(self.model_dir).expanduser() if self.model_dir else None


@dataclass(frozen=True)
class Suppression:
    tokens: frozenset[int] = frozenset([-1])  # which stands for the model's own list
    blank: bool = True
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0

    @property
    def penalises_repeats(self) -> bool:
        return self.repetition_penalty != 1 or self.no_repeat_ngram_size > 0


@dataclass(frozen=True)
class DecodeOptions(_Options):
    language: str | None = _option(
        None,
        str,
        "de, German or de-DE; de,en limits detection to those; zh-CN or zh-TW also sets the script. By default, found.",
        metavar="LANGUAGE",
    )
    task: str = _option(
        "transcribe", str, "translate writes English, whatever is spoken.", choices=("transcribe", "translate")
    )
    multilingual: bool = _option(False, bool, "Detect the language of each utterance, to follow short changes too.")
    timestamps: bool = _option(True, bool, "Let the model time its segments. Without, a window is one segment.")
    word_timestamps: bool | Literal["auto"] = _option(  # auto is on if the model has word times
        False, bool, "Time each word. On by default for subtitles, paragraphs and csv.", takes_auto=True
    )
    initial_prompt: str | None = _option(None, str, "Names, jargon or style, shown to the model at every window.")
    glossary: StrPath | tuple[str, ...] | None = _option(
        None, str, "A file of terms for the prompt, one a line.", metavar="FILE", from_python=_terms
    )
    condition_on_previous_text: bool = _option(False, bool, "Show each window the text before it. Slower.")

    split_channels: bool = _option(False, bool, "Transcribe each channel alone and label its segments.")
    audio_track: int | None = _option(None, int, "Which of a file's audio tracks, counted from 0.", low=0)
    clip_timestamps: str | Sequence[float] | None = _option(
        None, str, "The parts to transcribe, in seconds or h:mm:ss.", metavar="START,END,..."
    )
    vad: bool = _option(True, bool, "Find speech first, and skip the rest.")
    vad_threshold: float = _option(0.5, float, "The probability above which a sound is speech.", low=0, high=1)

    temperature: float | Sequence[float] = _option(
        0.0,
        float,
        "The first temperature to try, with fallback going up from it, or all to try: 0,0.4,0.8. 0 is greedy.",
        low=0,
        high=2,
        many=True,
    )
    seed: int = _option(0, int, "Makes sampling repeatable.", low=0)
    fallback: bool = _option(
        True, bool, "Decode a doubtful window again, and at higher temperatures if it fails one of the next two."
    )
    compression_ratio_threshold: float | None = _option(
        2.4, float, "A window whose text compresses better than this is decoded again.", low=0, nullable=True
    )
    logprob_threshold: float | None = _option(
        -1.0, float, "A window with a mean log-probability under this is decoded again.", nullable=True
    )
    no_speech_threshold: float | None = _option(
        0.6,
        float,
        "A window under the log-probability threshold counts as silence if its no-speech probability is over this.",
        low=0,
        high=1,
        nullable=True,
    )
    beam_size: int | None = _option(None, int, "Beams at temperature 0. By default, search is greedy.", low=1, high=32)

    speculate: str = _option(
        "auto", str, "auto drafts only where that saves time.", choices=("auto", "always", "never")
    )
    draft_text: StrPath | Sequence[str] | None = _option(  # a file, or its lines
        None,
        str,
        "A script, subtitles or a transcript to propose from. Changes only the speed.",
        metavar="FILE",
        from_python=_texts,
    )
    draft_window: int | None = _option(
        None, int, "Let the draft see only the prompt and this many recent tokens.", low=1
    )
    batch_size: int | None = _option(
        None, int, "Windows decoded together. By default 4 on a CPU, else 16.", low=1, high=256
    )
    draft_length: int | None = _option(
        None, int, "Tokens to propose in each round. By default, as many as the draft is sure of.", low=1
    )
    padding: str = _option(
        "auto",
        str,
        "How much of Whisper's 30 s is encoded: all of it (full), only the sound (table), or the sound and a sample of "
        "the rest (sampled). In int8, auto is table for base and small, and sampled for medium and turbo. "
        "Otherwise it is full.",
        choices=("auto", "table", "full", "sampled"),
    )
    pause: float | None = _option(
        None,
        float,
        "Seconds of silence that always end a window, in place of --min-silence. Live input has 0.5, and files none.",
        low=0.1,
        high=30,
    )
    patience: float | None = _option(
        None,
        float,
        "Beam search stops once this many times beam_size sequences have ended. By default 1.",
        low=0.1,
        high=10,
    )
    length_penalty: float | None = _option(
        None, float, "Google NMT's alpha, for ranking beams or samples. By default, their mean score.", low=0, high=1
    )
    best_of: int | None = _option(None, int, "Samples at each temperature above 0. By default 1.", low=1, high=32)
    replace: Any = _option(  # a path or `Pairs`, from `Spellings`
        None, str, "A file of spellings to correct, one a line: wrong -> right.", metavar="FILE", from_python=_pairs
    )
    prefix: str | None = _option(None, str, "Text that the transcript is made to start with.")
    carry_initial_prompt: bool = _option(True, bool, "Show the initial prompt at every window, not only the first.")
    suppress_tokens: int | Sequence[int] = _option(
        -1, int, "Token ids never to write, with commas. -1 is the model's own list.", low=-1, many=True
    )
    suppress_blank: bool = _option(True, bool, "A window's text may not start with a bare space, or be empty.")
    max_new_tokens: int | None = _option(None, int, "Cut each window's text off here, with a warning.", low=1)
    min_speech: float = _option(0.15, float, "Skip sounds with less speech than this, in seconds.", low=0, high=10)
    max_speech: float = _option(
        30.0,
        float,
        "The longest window, in seconds. distil-large-v2 and the .en distil models take 15.",
        low=5,
        high=30,
    )
    min_silence: float | None = _option(
        None,
        float,
        "Skip silences at least this long. By default 3 s, 1.3 s with split channels, or 1 s if the model has no "
        "timestamps.",
        low=0.1,
        high=30,
    )
    speech_pad: float = _option(0.6, float, "Seconds kept on either side of speech.", low=0, high=3)

    diarize: bool = _option(False, bool, "Tell the voices apart, and give each word its speaker. Turns word times on.")
    num_speakers: int | None = _option(None, int, "How many people speak. By default, found.", low=1, high=100)
    min_speakers: int | None = _option(None, int, "At least this many people speak.", low=1, high=100)
    max_speakers: int | None = _option(None, int, "At most this many people speak.", low=1, high=100)
    speaker_turns: StrPath | None = _option(
        None, str, "Take who speaks when from another diariser, in place of --diarize.", metavar="FILE.rttm"
    )

    repetition_penalty: float = _option(
        1.0, float, "Over 1, a token that a window has already written is less likely.", low=0.1, high=10
    )
    no_repeat_ngram_size: int = _option(0, int, "No run of this many tokens comes twice in a window. 0 is off.", low=0)
    hallucination_silence_threshold: float | None = _option(
        None,
        float,
        "Leave out odd text that has pauses of over this many seconds around it. Turns word times on.",
        low=0,
        nullable=True,
    )
    voices: StrPath | None = _option(
        None, str, "Name speakers by samples of their voices, such as Ada.wav. Turns --diarize on.", metavar="FOLDER"
    )

    def __post_init__(self) -> None:
        if isinstance(self.clip_timestamps, list | tuple):
            object.__setattr__(self, "clip_timestamps", ",".join(map(str, self.clip_timestamps)))
        super().__post_init__()
        if re.match(r"\s*,\s*[^\s,]", str(self.clip_timestamps)):  # a first start that is left out
            object.__setattr__(self, "clip_timestamps", f"0{str(self.clip_timestamps).lstrip()}")
        if self.temperature == ():
            raise OptionError("temperature is an empty list. Give at least one, such as 0.")
        if self.patience not in (None, 1) and (self.beam_size or 1) == 1:
            raise OptionError("--patience is for beam search. Give --beam-size too, such as 5.")
        if self.multilingual and not self.vad:
            raise OptionError("--multilingual finds utterances with the VAD. Leave out --no-vad.")
        if self.pause is not None and not self.vad:
            raise OptionError("--pause finds pauses with the VAD. Leave out --no-vad.")
        if any("\ud800" <= character <= "\udfff" for character in f"{self.initial_prompt}{self.prefix}"):
            raise OptionError("The initial prompt or the prefix is not valid text. Give it in UTF-8.")
        _ = self.languages, self.clips
        self._check_speakers()

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Turning `diarize` off also leaves out the voices, which would turn it on again."""
        return super().changed({"voices": None, **changes} if changes.get("diarize") is False else changes)

    def unused_warnings(self, has_draft: bool) -> Iterator[str]:
        """For the options that others leave with nothing to do. `has_draft`: one was asked for by name."""
        if not self.vad and (flags := self._changed_flags("vad_threshold", "min_speech", "min_silence", "speech_pad")):
            yield f"With --no-vad, nothing uses {' or '.join(flags)}."
        if self.pause and self.min_silence:
            yield "With --pause, which live input always has, nothing uses --min-silence."
        ranks_samples = (self.best_of or 1) > 1 and any(self.temperatures)
        if (self.best_of or 1) > 1 and not ranks_samples:
            yield "No temperature above 0 is tried, so nothing uses --best-of."
        if (self.beam_size or 1) > self.n_beams:
            yield "Where the first temperature is above 0, nothing uses --beam-size."
        if self.length_penalty is not None and self.n_beams == 1 and not ranks_samples:
            yield "A window's first attempt has one beam or sample, so --length-penalty has nothing to rank there."
        drafting = ["--draft"] * has_draft + self._changed_flags("draft_text", "draft_length", "draft_window")
        if self.speculate == "always":
            drafting.append("--speculate always")
        if self.n_beams > 1 and self.speculate != "never" and drafting:
            yield f"Beam search takes no draft, so nothing uses {' or '.join(drafting)}. To draft, use one beam."

    def _changed_flags(self, *names: str) -> list[str]:
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name) != getattr(DecodeOptions, name)]

    def _check_speakers(self) -> None:
        if self.voices:
            object.__setattr__(self, "diarize", True)
        by_sound = "voices" if self.voices else "diarize"
        sources = [name for name in (by_sound, "speaker_turns", "split_channels") if getattr(self, name)]
        if len(sources) > 1:
            first, second, *_ = (name.replace("_", "-") for name in sources)
            raise OptionError(f"--{first} and --{second} each say who speaks. Give one of them.")
        for name in SPEAKER_COUNTS:
            if getattr(self, name) and not self.diarize:
                raise OptionError(f"--{name.replace('_', '-')} is for telling voices apart. Add --diarize.")
        fewest, most = self.speaker_range
        if fewest > most:
            raise OptionError(
                "No number of speakers fits --num-speakers, --min-speakers and --max-speakers. Change one."
            )

    @property
    def speaker_range(self) -> tuple[int, float]:
        fewest = max(self.num_speakers or 1, self.min_speakers or 1)
        return fewest, min(self.num_speakers or math.inf, self.max_speakers or math.inf)

    @property
    def labels_speakers(self) -> bool:
        return self.diarize or bool(self.speaker_turns)

    def without_speakers(self) -> Self:
        return self.changed({"diarize": False, "speaker_turns": None, **dict.fromkeys(SPEAKER_COUNTS)})

    def refuse_speakers(self, subject: str) -> None:
        """For what gives text before the recording has ended."""
        if self.labels_speakers:
            name = "diarize" if self.diarize else "speaker_turns"
            raise OptionError(
                f"{subject} cannot use {name}: speakers are labelled once the whole recording has been heard. "
                "Leave it out, or transcribe the finished file."
            )

    def for_live(self) -> Self:
        """Raises for what only a file has."""
        self.refuse_speakers("Live input")
        for name in ("split_channels", "audio_track", "clip_timestamps"):
            if getattr(self, name) != getattr(DecodeOptions, name):
                raise OptionError(f"{name} is for files. Leave it out for live input.")
        if not self.vad:
            raise OptionError("Live input finds its utterances with the VAD. Leave out --no-vad.")
        return replace(self, pause=self.pause or LIVE_PAUSE_SECONDS)

    @property
    def languages(self) -> tuple[str, ...]:
        return language_codes(None if self.language is None else str(self.language))

    @property
    def script(self) -> str | None:
        return chinese_script(None if self.language is None else str(self.language))

    @property
    def suppression(self) -> "Suppression":
        tokens = self.suppress_tokens if isinstance(self.suppress_tokens, Sequence) else [self.suppress_tokens]
        return Suppression(frozenset(tokens), self.suppress_blank, self.repetition_penalty, self.no_repeat_ngram_size)

    @property
    def n_beams(self) -> int:
        """In a window's first attempt."""
        return 1 if self.temperatures[0] else self.beam_size or 1

    @property
    def temperatures(self) -> list[float]:
        if isinstance(self.temperature, Sequence):
            return list(self.temperature if self.fallback else self.temperature[:1])
        steps = max(int((1.001 - self.temperature) / 0.2), 0) if self.fallback else 0
        return [round(self.temperature + 0.2 * step, 6) for step in range(steps + 1)]

    @property
    def clips(self) -> list[tuple[float, float]]:
        """In seconds. A last start with no end runs to the end of the recording."""
        texts = str(self.clip_timestamps or "0").rstrip(", ").split(",")
        try:
            times = [parse_seconds(text) for text in texts]
        except ValueError:
            times = []
        times += [math.inf] * (len(times) % 2)
        clips = list(zip(times[::2], times[1::2], strict=True))
        if not clips or times != sorted(times) or not all(0 <= start < end for start, end in clips):
            raise OptionError(
                f"clip_timestamps must be rising times such as 30,90 or 1:05:00, not {self.clip_timestamps!r}."
            )
        return clips

    def seconds_in_clips(self, until_seconds: float) -> float:
        """How much of a recording, up to that time, is to be transcribed."""
        return sum(max(min(end, until_seconds) - start, 0) for start, end in self.clips)


@dataclass(frozen=True)
class SubtitleOptions(_Options):
    """How a transcript is laid out, as subtitles and in the other formats."""

    max_line_width: int = _option(42, int, "In columns; a wide character takes two.", low=2)
    max_line_count: int = _option(2, int, "Lines in a cue.", low=1)
    max_words_per_line: int | None = _option(None, int, "Words in a cue, as in openai-whisper.", low=1)
    highlight_words: bool = _option(False, bool, "Underline each word as it is spoken.")
    paragraphs: bool = _option(False, bool, "Write txt in paragraphs, as md always is.")
    paragraph_pause: float = _option(1.5, float, "Seconds of silence after a sentence that end a paragraph.", low=0.1)
    time_marks: bool = _option(False, bool, "Start each paragraph with its time. Turns --paragraphs on.")
    channel_names: str | Sequence[str] | None = _option(
        None, str, "Who speaks on each channel, such as Host,Guest.", metavar="NAME,...", from_python=_name_entries
    )
    offset: str | float | None = _option(
        None, str, "Added to every time: seconds or h:mm:ss, with - for earlier.", metavar="TIME", from_python=_seconds
    )
    speaker_names: str | Sequence[str] | None = _option(
        None,
        str,
        "In the order in which they first speak, such as Host,Guest. Speaker 3=Cleo renames that one.",
        metavar="NAME,...",
        from_python=_name_entries,
    )
    speaker_labels: bool = _option(True, bool, "Name the speaker in each cue. Either way, a new speaker starts a cue.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.offset_seconds
        if self.channel_names and self.speaker_names:
            raise OptionError("--channel-names and --speaker-names each name the speakers. Give one of them.")

    @property
    def names_by_channel(self) -> list[str]:
        return _names(self.channel_names)

    @property
    def names_by_first_turn(self) -> list[str]:
        return _names(self.speaker_names)

    @property
    def offset_seconds(self) -> float:
        text = str(self.offset or 0).strip()
        try:
            seconds = parse_seconds(text.removeprefix("-"))
        except ValueError:
            seconds = math.nan
        if not seconds <= _MAX_OFFSET_SECONDS:
            raise OptionError(f"offset must be a time such as 12.5, -3 or 1:00:00, not {self.offset!r}.")
        return -seconds if text.startswith("-") else seconds

    def has_paragraphs(self, output_format: str) -> bool:
        return output_format in ("md", "html") or (output_format == "txt" and (self.paragraphs or self.time_marks))

    def needs_word_times(self, formats: Iterable[str]) -> bool:
        """Segments' own times often hide the pauses between them, and a CSV's confidence is its words'."""
        return any(name in (*CUE_FORMATS, "rttm", "csv") or self.has_paragraphs(name) for name in formats)


@dataclass(frozen=True)
class EvalOptions(_Options):
    repeats: int = _option(1, int, "Time each file this often, for an interval on the speed-up.", low=1)
    limit: int | None = _option(None, int, "Take this many files, at random by --seed.", low=1)
    normalizer: str = _option(
        "auto",
        str,
        "How text is normalised for WER. auto goes by language.",
        choices=("auto", "english", "basic", "none"),
    )
    baseline: str | None = _option(
        None,
        str,
        "Also run that library's own decoding: greedy, or assisted for a text model.",
        choices=("transformers",),
    )
    compare_padding: bool = _option(
        False,
        bool,
        "Also run plain decoding with full padding. If --padding is full, with the model's table or sample.",
    )
    json: StrPath | None = _option(None, str, "Write the report here.", metavar="FILE")
    html: StrPath | None = _option(None, str, "Write it as one page, with plots.", metavar="FILE")
    trace: StrPath | None = _option(None, str, "Write a line of JSON for each round of decoding here.", metavar="FILE")


@dataclass(frozen=True)
class DistillOptions(_Options):
    kind: str = _option(
        "auto",
        str,
        "tiny tunes a small Whisper: tiny, or the one that --draft names. distil is the model's encoder with two of "
        "its decoder layers. both keeps the faster. auto is tiny, and with no --draft, both from two hours of speech. "
        "labels trains nothing, and keeps the labels for whisper_spec.read_labels.",
        choices=("auto", "tiny", "distil", "both", "labels"),
    )
    epochs: int = _option(2, int, "Passes over the recordings.", low=1)
    learning_rate: float | None = _option(
        None, float, "At its peak. By default 3e-5 for tiny and 3e-4 for distil.", low=1e-9, high=1
    )
    keep_work: bool = _option(False, bool, "Keep the labels, to train again without labelling again.")


def split_options(given: Mapping[str, Any]) -> tuple[ModelOptions, DecodeOptions]:
    for_model = {name: value for name, value in given.items() if name in ModelOptions.specs()}
    return ModelOptions(**for_model), DecodeOptions().changed(
        {name: given[name] for name in given.keys() - for_model.keys()}
    )
