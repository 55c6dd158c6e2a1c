"""The drafts that Compare offers. All are loaded at the start, so that no visitor can cause a download."""

from collections.abc import Sequence

from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.warm_up import warm_up
from whisper_spec.web.comparison import draft_name


def load_drafts(engine: Engine, defaults: DecodeOptions, more_drafts: Sequence[str]) -> dict[str, Engine]:
    """An engine for each draft's name, the demo's own first. They share one target."""
    engines = {draft_name(engine, defaults): engine}
    for name in more_drafts:
        if name not in engines:
            other = Engine(engine.models.with_draft(name))
            engines.setdefault(draft_name(other, defaults), other)
    for each in engines.values():
        warm_up(each)  # so that neither side of the first comparison pays for touching new memory
    return engines
