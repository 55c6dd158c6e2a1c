"""`transcribe --output-dir`: running the job, and telling how it went."""

import sys
from collections import Counter
from collections.abc import Iterator

from whisper_spec.archive.plan import Input, Outcome, Plan
from whisper_spec.archive.record import skip_finished
from whisper_spec.archive.stored import write_failures
from whisper_spec.audio.source import name_of
from whisper_spec.cli.output import report_error
from whisper_spec.cli.progress import RecordingProgress, summary
from whisper_spec.options import DecodeOptions
from whisper_spec.system.atomic import check_writable
from whisper_spec.system.collector import collector_paused


def run_folder_job(plan: Plan, inputs: list[Input], ray_address: str | None) -> int:
    """Returns the exit status."""
    plan.check()
    check_writable(plan.output_dir)
    counts: Counter[str] = Counter()
    failures = []
    notices = []
    listing = plan.state_dir / "failures.json"
    try:
        for outcome in _outcomes(plan, inputs, ray_address):
            _report(outcome, plan.options, with_warnings=bool(ray_address))
            counts[outcome.status] += 1
            notices += [f"  {name_of(outcome.given.source)}: {notice}" for notice in outcome.notices]
            if outcome.error:
                failures.append(outcome)
    finally:
        write_failures(listing, failures)

    if len(inputs) > 1 or counts["already done"]:
        if notices:
            print("warning: These inputs were transcribed, but need a look:", *notices, sep="\n", file=sys.stderr)
        totals = ", ".join(f"{counts[status]:,} {status}" for status in ("transcribed", "already done", "failed"))
        hint = f" The failures are listed in {listing}." if failures else ""
        print(f"{totals}.{hint}", file=sys.stderr)
    return 1 if failures else 0


def _report(outcome: Outcome, options: DecodeOptions, with_warnings: bool) -> None:
    """A worker in this process has shown its warnings already."""
    name = name_of(outcome.given.source)
    if outcome.error:
        report_error(outcome.error)
    if outcome.transcript:
        if with_warnings:
            for warning in outcome.transcript.warnings:
                print(f"warning: {name}: {warning}", file=sys.stderr)
        print(summary(name, outcome.transcript, options), file=sys.stderr)


def _outcomes(plan: Plan, inputs: list[Input], ray_address: str | None) -> Iterator[Outcome]:
    todo = []
    for given in inputs:
        if outcome := skip_finished(plan, given):
            yield outcome
        else:
            todo.append(given)
    if todo and ray_address:
        from whisper_spec.archive.cluster import run_on_ray

        yield from run_on_ray(plan, todo, ray_address)
    elif todo:
        with collector_paused():
            from whisper_spec.archive.worker import Worker

        worker = Worker(plan)
        with RecordingProgress(plan.options) as bar:
            yield from worker.run(todo, bar.show_recording)
