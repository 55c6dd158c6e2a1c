"""From recordings to a draft: label, hold back, train, time, and keep the best."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from whisper_spec.backends.hardware import computing
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.disk_cache import key_of
from whisper_spec.checkpoints.draft_note import DraftNote, read_note, target_name
from whisper_spec.distillation.labelling import label, padding_of
from whisper_spec.distillation.labels import Example, Split, hold_back, total_seconds
from whisper_spec.distillation.output_folder import keep_labels_for_good, publish, work_folder
from whisper_spec.distillation.student import Kind, Student, distil_shaped, tuned_tiny
from whisper_spec.distillation.training import Training
from whisper_spec.distillation.trial import Score, Trial
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.drafts.reference import is_reference
from whisper_spec.errors import AudioError, ModelError, OptionError, warn
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.options import DecodeOptions, DistillOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.system.memory import reporting_out_of_memory
from whisper_spec.system.progress import Progress

_RUNNER_UP = "runner-up"  # the earlier draft may have trained on what is now held back, so the new one is kept too
_MIN_SECONDS = 30
_ADVISED_SECONDS = 600
_BOTH_KINDS_SECONDS = 7200  # with half an hour, a distil-shaped draft is far behind


class Candidate(NamedTuple):
    kind: str
    folder: Path
    is_trained: bool
    before: Score
    after: Score  # the same, unless it is trained


class Outcome(NamedTuple):
    candidates: list[Candidate]
    kept: Candidate  # the best of them
    earlier: Score | None  # of the draft that the folder held
    folder: Path  # that `kept` was written to


def distill(
    files: Sequence[str],
    folder: Path,
    model_options: ModelOptions,
    decode_options: DecodeOptions,
    options: DistillOptions,
    progress: Progress,
) -> Outcome:
    engine = _load(model_options, decode_options)
    models = engine.models
    with work_folder(folder, options.keep_work) as work:
        earlier_note = read_note(folder)
        _forewarn(models, options.kind, earlier_note, folder, progress)
        examples = label(engine, files, decode_options, work.labels, progress)
        _check_amount(examples)
        split = hold_back(examples)
        training_seconds, held_back_seconds = map(total_seconds, split)
        progress.say(
            f"Training on {training_seconds / 60:.1f} min of speech, with {held_back_seconds / 60:.1f} held back."
        )

        names_student = model_options.draft != "auto"
        kinds = choose_kinds(
            models, "tiny" if names_student and options.kind == "auto" else options.kind, training_seconds
        )
        kinds = [replace(kind, learning_rate=options.learning_rate or kind.learning_rate) for kind in kinds]
        weights = [_train(kind, models, split, options.epochs, work.drafts, progress) for kind in kinds]
        trial = Trial(models, split.held_back, decode_options, progress)
        candidates = [_judge(kind, own, trial, work.drafts) for kind, own in zip(kinds, weights, strict=True)]
        kept = max(candidates, key=lambda candidate: candidate.after.speedup)

        note = DraftNote(
            target=target_name(models.checkpoint),
            kind=kept.kind,
            is_trained=kept.is_trained,
            training_seconds=round(training_seconds, 1),
            held_back_seconds=round(held_back_seconds, 1),
            tokens_a_pass_before=round(kept.before.tokens_a_pass, 3),
            tokens_a_pass=round(kept.after.tokens_a_pass, 3),
        )
        earlier, destination = None, folder
        if earlier_note and earlier_note.target == note.target:
            with suppress(ModelError):  # a draft that no longer loads is replaced
                earlier = trial.score(str(folder.resolve()), "the earlier draft")
            if earlier and _is_better(earlier, earlier_note.kind, kept):
                destination = folder / _RUNNER_UP
        publish(kept.folder, note, destination)
    return Outcome(candidates, kept, earlier, destination)


def label_only(
    files: Sequence[str], folder: Path, model_options: ModelOptions, options: DecodeOptions, progress: Progress
) -> list[Example]:
    """For `read_labels`. The labels are those that a later run with the same options would train on."""
    engine = _load(model_options, options)
    with work_folder(folder, keeps_labels=True) as work:
        keep_labels_for_good(folder)
        return label(engine, files, options, work.labels, progress)


def _is_better(earlier: Score, earlier_kind: str, new: Candidate) -> bool:
    """Drafts of one kind cost the same, and their passes can be counted without a timer's noise."""
    if earlier_kind == new.kind:
        return earlier.tokens_a_pass > new.after.tokens_a_pass
    return earlier.speedup > new.after.speedup


def choose_kinds(models: ModelPair, name: str, training_seconds: float) -> list[Kind]:
    kinds = {"tiny": tuned_tiny(models), "distil": distil_shaped(models)}
    if name == "auto":
        name = "both" if training_seconds >= _BOTH_KINDS_SECONDS else "tiny"
    return list(kinds.values()) if name == "both" else [kinds[name]]


def _load(model_options: ModelOptions, options: DecodeOptions) -> Engine:
    """The target, with the student: the draft that the user names, or else the tiny that has its vocabulary."""
    student = model_options.draft
    if is_reference(student) or str(student).lower() == "none":
        raise OptionError(
            "distill's --draft is the Whisper to train, such as base. For other kinds, use --kind labels."
        )
    if model_options.model != "auto":
        target = Checkpoint(parse_model_name(model_options.model), model_options.model_folder)
        if target.model_type != "whisper":
            raise ModelError(f"{target.label} is a {target.model_type} model. distill takes a Whisper, such as small.")
    models = Engine.load(replace(model_options, draft=None), options).models
    if student == "auto":
        student = "tiny" if Traits(models.checkpoint).multilingual else "tiny.en"
    return Engine(models.with_draft(student))


def _forewarn(models: ModelPair, kind: str, earlier: DraftNote | None, folder: Path, progress: Progress) -> None:
    """Of what a user would stop for, while stopping is still cheap."""
    if earlier:
        is_comparable = earlier.target == target_name(models.checkpoint)
        condition = "only by a faster one" if is_comparable else f"although it is for {earlier.target}"
        progress.say(f"The {earlier.kind} draft in {folder} will be replaced, {condition}.")
    student = tuned_tiny(models).source
    target_layers, student_layers = (model.checkpoint.config["decoder_layers"] for model in (models.target, student))
    is_as_wide = student.checkpoint.config["d_model"] >= models.checkpoint.config["d_model"]
    if kind != "distil" and is_as_wide and student_layers >= target_layers:
        warn(f"{models.target.label} is no larger than the {student.label} draft, so that draft cannot save time.")


def _check_amount(examples: Sequence[Example]) -> None:
    seconds = total_seconds(examples)
    if seconds < _MIN_SECONDS or len(examples) < 2:
        raise AudioError(
            f"{seconds:.0f} s of speech is too little to train on and to hold some back. Give ten minutes or more."
        )
    if seconds < _ADVISED_SECONDS:
        warn(f"{seconds / 60:.1f} min of speech is too little to expect a gain. Give ten minutes or more.")


def _train(
    kind: Kind, models: ModelPair, split: Split, epochs: int, folder: Path, progress: Progress
) -> dict[str, Tensor]:
    names = [(example.recording.name, example.path.name) for example in split.training]
    state_path = folder / f"{kind.name}-{key_of(ascii((names, epochs, kind.learning_rate)))}.pt"
    device = models.backend.device
    with computing(models.threads), reporting_out_of_memory(f"the {kind.name} draft", device):
        student = Student(kind, padding_of(kind.source, models), models.family.rules.biases, device)
        training = Training(student, kind.learning_rate, state_path)
        return training.run(split.training, split.held_back, epochs, f"Training {kind.name}", progress)


def _judge(kind: Kind, trained: dict[str, Tensor], trial: Trial, folder: Path) -> Candidate:
    """The trained weights stand only if they save passes in a real run too, in the precision that will serve."""
    start, end = (folder / f"{kind.name}-{moment}" for moment in ("before", "after"))
    for earlier in (start, end):
        shutil.rmtree(earlier, ignore_errors=True)
    kind.save(start, {})
    before = trial.score(str(start), f"{kind.name} before training")
    if trained:
        kind.save(end, trained)
        after = trial.score(str(end), f"{kind.name} after training")
        if after.tokens_a_pass > before.tokens_a_pass:
            return Candidate(kind.name, end, True, before, after)
    return Candidate(kind.name, start, False, before, before)
