"""The page's controls, and what each of them shows of a visit."""

from dataclasses import dataclass, field
from typing import Any

import gradio as gr

from whisper_spec.diarization.models import SpeakerModels
from whisper_spec.web import comparison_view, views
from whisper_spec.web.run import Run, State
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.visit import Tab, Visit

Properties = dict[Any, dict[str, Any]]  # by component

START_LABELS = {Tab.TRANSCRIBE: "Transcribe", Tab.COMPARE: "Compare", Tab.ALIGN: "Align", Tab.LIVE: "Listen"}
_RUNNING_LABELS = {Tab.TRANSCRIBE: "Transcribing…", Tab.COMPARE: "Comparing…", Tab.ALIGN: "Aligning…"}
_LOST = (
    "The server has restarted, or this page was away for hours, so the server's audio and text are gone. "
    "Download any text that is still shown, before you choose a recording or press Listen."
)
_NO_VOICE_MODEL = "The voice model is not at hand on this server. A run with this on first tries to download it."


@dataclass(frozen=True)
class TabControls:
    start: gr.Button
    stop: gr.Button
    status: gr.HTML
    result: gr.HTML


@dataclass
class Shown:
    """What one page has set, and what it has been sent."""

    settings: dict[str, Any] = field(default_factory=dict)
    properties: Properties = field(default_factory=dict)
    event_number: int = 0  # of its last event
    answer: Properties = field(default_factory=dict)  # to that event
    editors: dict[Tab, Run | None] = field(default_factory=dict)  # the run whose editor each tab has


@dataclass(frozen=True)
class Controls:
    upload: gr.File
    recorder: gr.Audio
    player: gr.HTML
    aside: gr.HTML
    timer: gr.Timer  # it asks for news while a run lasts
    tabs: dict[Tab, TabControls]
    speakers: gr.Checkbox
    speaker_models: SpeakerModels

    @property
    def components(self) -> list[Any]:
        of_tabs = [component for controls in self.tabs.values() for component in vars(controls).values()]
        return [self.upload, self.recorder, self.player, self.aside, self.timer, self.speakers, *of_tabs]

    def render(self, visit: Visit, queue: RunQueue, shown: Shown) -> Properties:
        source = visit.source
        # The timer is read first, so that if the run ends during this rendering, one more tick shows it.
        properties: Properties = {self.timer: {"active": visit.busy_tab is not None}}
        properties[self.upload] = {"value": str(source.path) if source and not source.is_take else None}
        properties[self.recorder] = {"value": str(source.path) if source and source.is_take else None}
        properties[self.player] = {"value": views.player(source) if source else ""}
        properties[self.aside] = {"value": _beside_the_tabs(visit)}
        properties[self.speakers] = {"info": "" if self.speaker_models.is_loaded else _NO_VOICE_MODEL}
        for tab, controls in self.tabs.items():
            run, state = visit.runs.get(tab), visit.state(tab)
            properties[controls.status] = {"value": _status(visit, tab, state, queue)}
            if tab is not Tab.LIVE:  # dictation.js has Live's buttons
                label = _start_label(visit, tab, state, shown.settings)
                properties[controls.start] = {"value": label, "interactive": visit.can_start(tab)}
                properties[controls.stop] = {"interactive": visit.can_stop()}
            if tab is Tab.COMPARE:
                properties[controls.result] = {"value": _comparisons(visit, state, shown.settings)}
            elif run and run.segments and state not in (State.WAITING, State.RUNNING):
                if shown.editors.get(tab) is not run:  # it takes a while to render
                    properties[controls.result] = {"value": views.editor(run, visit.key)}
                shown.editors[tab] = run
            elif run or not visit.was_lost:  # an editor outlives its server
                properties[controls.result] = {"value": views.lines_so_far(run) if run else ""}
                shown.editors[tab] = None
        return properties


def _beside_the_tabs(visit: Visit) -> str:
    transcripts = [run.transcript for run in visit.runs.values() if run.transcript and run.path]
    declared_seconds = visit.source.seconds if visit.source else None
    seconds = transcripts[0].duration if transcripts else declared_seconds
    marks = {"seconds": seconds, "recording": visit.is_recording, "busy": visit.can_stop()}
    return views.set_aside(visit.set_aside, not visit.can_stop()) + views.for_scripts(marks)


def _start_label(visit: Visit, tab: Tab, state: State, settings: dict[str, Any]) -> str:
    if state is State.WAITING:
        return "Waiting…"
    is_running = state is State.RUNNING
    if is_running:
        settings = visit.runs[tab].settings
    if tab is Tab.TRANSCRIBE and settings.get("task") == "translate":
        return "Translating…" if is_running else "Translate"
    return _RUNNING_LABELS[tab] if is_running else START_LABELS[tab]


def _status(visit: Visit, tab: Tab, state: State, queue: RunQueue) -> str:
    run = visit.runs.get(tab)
    notices = [visit.notice] if visit.notice else []
    if run is None:
        return views.status(state, visit.refusal or _prompt(visit, tab), [_LOST] if visit.was_lost else notices)
    return views.run_status(run, state, queue.place(run), [*notices, *filter(None, [visit.refusal])])


def _prompt(visit: Visit, tab: Tab) -> str:
    if visit.is_recording:
        return "Recording. Stop ends it."
    if busy_tab := visit.busy_tab:
        return f"The {busy_tab.title()} tab has a run going. Wait for it, or stop it."
    if tab is Tab.LIVE:
        return "Press Listen and speak. Grey text may still change."
    if visit.source:
        return f"{visit.source.path.name} is ready."
    return "Upload a recording, record one, or click a sample."


def _comparisons(visit: Visit, state: State, settings: dict[str, Any]) -> str:
    last = visit.runs.get(Tab.COMPARE)
    if not (last and last.comparison and state is State.DONE):
        return comparison_view.table(visit.earlier_comparisons, settings)
    table = comparison_view.table([*visit.earlier_comparisons, last], settings)
    return table + comparison_view.comparison(last.comparison, is_stale=last.settings != settings)
