"""What an evaluation compares. To compare one more thing, add its contestants in `load_contestants`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.errors import OptionError
from whisper_spec.evaluation.baseline import TransformersBaseline
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.speculation.length import MAX_PROPOSAL


@dataclass(frozen=True, eq=False)
class Contestant:
    """An engine, and the decoding options that it changes."""

    name: str
    engine: Engine
    changes: Mapping[str, Any] = field(default_factory=dict)
    load_seconds: float = 0.0
    draft: str | None = None  # as given; None if it is not there to try a draft
    is_lossless: bool = True  # it must choose plain decoding's tokens; if not, only its WER is compared


@dataclass(frozen=True, eq=False)
class Baseline:
    name: str
    transcribe: TransformersBaseline
    load_seconds: float


@dataclass(frozen=True)
class Contestants:
    plain: Contestant
    runs: list[Contestant]  # for `--draft none`, `plain` itself
    baseline: Baseline | None


def load_contestants(
    model_options: ModelOptions,
    options: DecodeOptions,
    drafts: Sequence[str],
    draft_lengths: Sequence[int | None],
    with_baseline: bool,
    with_other_padding: bool = False,
) -> Contestants:
    """All but the baseline share one loaded target."""
    plain = _load_plain(model_options, options)
    baseline = _load_baseline(plain.engine.models) if with_baseline else None
    runs = []
    for draft in dict.fromkeys(drafts):
        if draft.lower() == "none" and not options.draft_text:
            runs.append(plain)
            continue
        drafted = _load_draft(draft, plain, options)
        runs += [_at_length(length, drafted, options) for length in draft_lengths]
    if with_other_padding:
        runs.append(_with_other_padding(plain, options))
    return Contestants(plain, runs, baseline)


def _load_plain(model_options: ModelOptions, options: DecodeOptions) -> Contestant:
    started = perf_counter()
    engine = Engine.load(replace(model_options, draft=None), options)
    load_seconds = perf_counter() - started
    return Contestant("plain", engine, {"speculate": "never", "draft_length": None}, load_seconds)


def _load_draft(draft: str, plain: Contestant, options: DecodeOptions) -> Contestant:
    started = perf_counter()
    models = plain.engine.models
    if draft.lower() == "none":
        draft = "text"
    else:
        models = models.with_draft(draft)
    language = options.languages[0] if options.languages else "en"
    models.draft_for(language, options.task)  # an automatic draft loads now, outside the timed runs
    load_seconds = plain.load_seconds + perf_counter() - started
    return Contestant(f"draft {draft}", Engine(models), {}, load_seconds, draft)


def _at_length(length: int | None, drafted: Contestant, options: DecodeOptions) -> Contestant:
    if length is None:
        return drafted
    # An engine keeps a batch's buffers, so a sweep shares one where it can. A longer proposal needs other
    # buffers, and what `auto` learns about costs at one length does not hold at another.
    can_share = length <= MAX_PROPOSAL and options.speculate == "always"
    engine = drafted.engine if can_share else Engine(drafted.engine.models)
    return replace(drafted, name=f"{drafted.name}, length {length}", engine=engine, changes={"draft_length": length})


def _with_other_padding(plain: Contestant, options: DecodeOptions) -> Contestant:
    other = "full" if plain.engine.prepare(options).padding_table else "table"
    changes = {**plain.changes, "padding": other}
    engine = Engine(plain.engine.models)
    engine.prepare(replace(options, **changes))  # refused now, and not for each file
    return Contestant(f"plain, padding {other}", engine, changes, plain.load_seconds, is_lossless=False)


def _load_baseline(models: ModelPair) -> Baseline:
    checkpoint = models.checkpoint
    if checkpoint.model_type != "whisper":
        raise OptionError(
            f"--baseline transformers runs only Whisper, and {checkpoint.label} is a {checkpoint.model_type} model. "
            "Leave it out: the plain run is greedy decoding of the same model."
        )
    started = perf_counter()
    transcribe = TransformersBaseline(checkpoint.folder, models.backend.device)
    return Baseline("transformers", transcribe, perf_counter() - started)
