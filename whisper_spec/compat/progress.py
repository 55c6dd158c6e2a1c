"""The bar that the peers show on request."""

from collections.abc import Iterator

from whisper_spec.transcript import Segment


def with_progress(segments: Iterator[Segment], duration: float) -> Iterator[Segment]:
    """Shows on standard error how far into the recording the segments have come."""
    from rich.console import Console
    from rich.progress import Progress

    # What the caller prints between segments must stay on standard output.
    with Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("Transcribing", total=duration)
        for segment in segments:
            bar.update(task, completed=segment.end)
            yield segment
        bar.update(task, completed=duration)
