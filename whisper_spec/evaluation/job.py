"""`whisper_spec.evaluate`, which is also what `whisper-spec eval` runs."""

import json
import re
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.drafts.reference import is_reference
from whisper_spec.errors import AudioError, FileError, OptionError
from whisper_spec.evaluation.dataset import REFERENCE_SUFFIXES, Item, load_items
from whisper_spec.evaluation.summary import Report, failure_line
from whisper_spec.options import DecodeOptions, EvalOptions, ModelOptions, StrPath, split_options
from whisper_spec.system.atomic import check_writable, replace_text, replacing

_MAX_LENGTHS = 64  # each is one more run of every file
_FOR_SCORING = ("language", "task", "seed", "limit", "normalizer", "json", "html")
_RANGE = re.compile(r"([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?")


def evaluate(
    manifest: StrPath,
    *,
    model: Any = "auto",
    draft: Any = "auto",
    draft_length: Any = None,
    transcripts: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Does what `whisper-spec eval` does, and returns its JSON report. Every flag of that command is a keyword.

    `manifest` is a manifest or a folder of recordings. `model` is a name, `draft` a name, a `Draft` or None, and
    `transcripts` a folder to score in their place. Each may be a list of those to compare. `draft_length` is a
    number, a list of them, or text such as "1-4,8,auto"."""
    data = Path(manifest)
    comparing = EvalOptions(**{name: options.pop(name) for name in EvalOptions.specs() if name in options})
    model_options, decode_options = split_options({"speculate": "always"} | options)
    if decode_options.speculate == "never":
        raise OptionError('An evaluation always has a plain run. For that alone, give draft=None, not "never".')
    drafts = _checked_drafts(_as_list(draft))
    lengths = parse_draft_lengths([str(length) for length in _as_list(draft_length)])
    if len(lengths) == 1:
        decode_options = replace(decode_options, draft_length=lengths[0])
    items = load_items(data, comparing.limit, decode_options.seed)
    _check_report_paths(data, comparing.json, comparing.html, comparing.trace)
    targets = [replace(model_options, model=name) for name in dict.fromkeys(_as_list(model) or ["auto"])]
    settings = {"data": str(data), "limit": comparing.limit, "normalizer": comparing.normalizer}
    if transcripts:
        given = vars(model_options) | vars(decode_options) | vars(comparing)
        _refuse_model_options(given | {"model": model, "draft": draft, "draft_length": lengths})
        from whisper_spec.evaluation.transcripts import transcript_reports

        reports = transcript_reports(list(map(Path, _as_list(transcripts))), items, decode_options, settings)
    else:
        evaluations = _run_models(data, items, targets, drafts, lengths, decode_options, comparing)
        from whisper_spec.evaluation.report import make_report

        reports = [make_report(evaluation, items, settings | {"draft_lengths": lengths}) for evaluation in evaluations]
    return _saved(reports, comparing)


def _refuse_model_options(given: dict[str, Any]) -> None:
    defaults = vars(ModelOptions()) | vars(DecodeOptions(speculate="always")) | vars(EvalOptions())
    for name, value in given.items():
        if name not in _FOR_SCORING and any(each != defaults[name] for each in _as_list(value)):
            raise OptionError(f"With --transcripts no model runs, so leave out --{name.replace('_', '-')}.")


def _run_models(
    data: Path,
    items: list[Item],
    targets: list[ModelOptions],
    drafts: list[Any],
    lengths: list[int | None],
    decode_options: DecodeOptions,
    comparing: EvalOptions,
) -> list[Any]:
    text_models = [_text_model(target) for target in targets]
    kinds = dict.fromkeys(map(bool, text_models))  # whether it is a text model; each file is tried once for a kind
    failures = {is_text: _unusable(data, items, decode_options.audio_track, is_text) for is_text in kinds}

    # These import torch, which takes seconds, so whatever can be refused without them comes first.
    from whisper_spec.evaluation.contestants import load_contestants
    from whisper_spec.evaluation.measure import Evaluation, measure_in_turns
    from whisper_spec.evaluation.systems import SpeechSystem, System, TextSystem
    from whisper_spec.pipeline.engine import Engine

    def load_target(target: ModelOptions, text_model: Checkpoint | None) -> System:
        if text_model:
            return TextSystem(text_model, target, decode_options)
        return SpeechSystem(Engine.load(replace(target, draft=None), decode_options))

    with replacing(Path(comparing.trace)) if comparing.trace else nullcontext() as trace:
        evaluations = []
        for target, text_model in zip(targets, text_models, strict=True):
            unusable = failures[bool(text_model)]
            load = partial(load_target, target, text_model)
            contestants = load_contestants(load, drafts, lengths, decode_options, comparing, len(targets) == 1)
            evaluations.append(Evaluation(contestants, decode_options, comparing.repeats, trace, unusable))
        measure_in_turns(evaluations, items)
    return evaluations


def _saved(reports: list[Report], comparing: EvalOptions) -> Report:
    from whisper_spec.evaluation.page import render_page
    from whisper_spec.evaluation.text_report import wer_difference

    report, *others = reports
    for other in others:
        other["plain"] |= wer_difference(other["plain"], report["plain"])
    report["other_models"] = others
    stored = json.dumps(report, ensure_ascii=False, indent=1, default=str)  # an option may be a Path
    if comparing.json:
        replace_text(Path(comparing.json), stored + "\n")
    if comparing.html:
        replace_text(Path(comparing.html), render_page(report))
    return dict(json.loads(stored))


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | range) else [given]


def parse_draft_lengths(values: list[str]) -> list[int | None]:
    """From values such as `4`, `2,4,8` and `1-6`. Rising, and then None for `auto`, the length that adapts."""
    parts = [part.strip() for part in ",".join(values or ["auto"]).split(",")]
    ranges = [part for part in parts if part.lower() not in ("auto", "none")]
    fixed = {length for part in ranges for length in _parse_range(part)[: _MAX_LENGTHS + 1]}
    if len(fixed) > _MAX_LENGTHS:
        raise OptionError(f"--draft-length gives more than {_MAX_LENGTHS} lengths. Choose some, as in 1,2,4,8,16.")
    lengths: list[int | None] = [*sorted(fixed)]
    return lengths if ranges == parts else [*lengths, None]


def _parse_range(text: str) -> range:
    if found := _RANGE.fullmatch(text):
        first = int(found[1])
        last = int(found[2] or first)
        if 1 <= first <= last:
            return range(first, last + 1)
    raise OptionError(f"--draft-length takes numbers of 1 or more, rising ranges such as 2-6, or auto, not {text!r}.")


def _checked_drafts(drafts: list[Any]) -> list[Any]:
    for draft in drafts:
        ModelOptions(draft=draft)
        if isinstance(draft, str) and draft.lower() not in ("auto", "none") and not is_reference(draft):
            parse_model_name(draft)
    return drafts


def _check_report_paths(data: Path, *names: StrPath | None) -> None:
    paths = [Path(name) for name in names if name]
    for path in paths:
        if path.resolve() == data.resolve():
            raise FileError(f"{path} is the manifest and would be overwritten. Give the report another name.")
        if (
            path.suffix.lower() in REFERENCE_SUFFIXES
            and path.exists()
            and path.resolve().is_relative_to(data.resolve())
        ):
            raise FileError(f"{path} may be a reference, and would be overwritten. Give the report another name.")
        if path.is_dir():
            raise OptionError(f"{path} is a folder. Give the report the name of a file.")
        if sum(other.resolve() == path.resolve() for other in paths) > 1:
            raise OptionError(f"Two of the reports would be written to {path}. Give each its own name.")
        check_writable(path.parent)


def _unusable(data: Path, items: list[Item], track: int | None, is_text: bool) -> dict[Item, str]:
    """The items that cannot be run, each with its cause. Raises if that is all of them."""
    failures = {item: cause for item in items if (cause := item.why_unusable(track, is_text))}
    if len(failures) == len(items):
        first = failure_line({"row": items[0].row, "error": failures[items[0]]})
        noun = "inputs" if is_text else "recordings"
        raise AudioError(f"None of the {len(items)} {noun} in {data} can be read. The first is {first}")
    return failures


def _text_model(model_options: ModelOptions) -> Checkpoint | None:
    """None for a speech model. A stock one is known by its name, with no download."""
    if model_options.model == "auto":
        return None
    name = parse_model_name(model_options.model)
    if name.stock_name:
        return None
    checkpoint = Checkpoint(replace(name, notice=None), model_options.model_folder)
    from transformers.models.auto import modeling_auto

    writes_text = checkpoint.model_type in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    hears_speech = checkpoint.model_type in modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES
    return checkpoint if writes_text and not hears_speech else None
