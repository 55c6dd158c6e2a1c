"""`transcribe --output-dir`: running the job, and telling how it went."""

import json
import sys
from collections import Counter
from collections.abc import Iterator

from whisper_spec.archive.plan import FORMAT_VERSION, Input, Outcome, Plan
from whisper_spec.archive.sifting import sift
from whisper_spec.atomic import check_writable, write_text
from whisper_spec.audio.source import name_of
from whisper_spec.cli.output import report_error
from whisper_spec.cli.progress import ProgressBar, summary
from whisper_spec.imports import collector_paused


def run_folder_job(plan: Plan, inputs: list[Input], ray_address: str | None) -> int:
    """Returns the exit status."""
    _ = plan.settings  # a wrong model name or glossary is one error, not one a file
    check_writable(plan.output_dir)
    counts: Counter[str] = Counter()
    failures = []
    for given, status, error, transcript in _outcomes(plan, inputs, ray_address):
        counts[status] += 1
        if error:
            report_error(error)
            source = given.source if isinstance(given.source, str) else "-"
            failures.append({"input": source, "name": given.output_name.as_posix(), "error": error})
        if transcript:
            for warning in transcript.warnings if ray_address else ():
                print(f"warning: {name_of(given.source)}: {warning}", file=sys.stderr)
            print(summary(name_of(given.source), transcript), file=sys.stderr)

    listing = plan.state_dir / "failures.json"
    write_text(listing, json.dumps({"format_version": FORMAT_VERSION, "failures": failures}, indent=1) + "\n")
    if len(inputs) > 1 or counts["already done"]:
        totals = ", ".join(f"{counts[status]:,} {status}" for status in ("transcribed", "already done", "failed"))
        print(f"{totals}." + f" The failures are listed in {listing}." * bool(failures), file=sys.stderr)
    return int(bool(failures))


def _outcomes(plan: Plan, inputs: list[Input], ray_address: str | None) -> Iterator[Outcome]:
    todo = []
    for given in inputs:
        if outcome := sift(plan, given):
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
        with ProgressBar() as bar:
            yield from worker.run(todo, lambda job: bar.show(job.name, job.position_seconds, job.declared_seconds))
