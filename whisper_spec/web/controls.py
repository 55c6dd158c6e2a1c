"""The page's controls, and what each of them shows of a visit."""

from dataclasses import dataclass, field
from typing import Any

import gradio as gr

from whisper_spec.diarization.models import SpeakerModels
from whisper_spec.web import comparison_view, line_views, views
from whisper_spec.web.run import Run, State
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.visit import Tab, Visit

Properties = dict[Any, dict[str, Any]]  # by component

START_LABELS = {Tab.TRANSCRIBE: "Transcribe", Tab.COMPARE: "Compare", Tab.ALIGN: "Align", Tab.LIVE: "Listen"}
_RUNNING_LABELS = {
    Tab.TRANSCRIBE: "Transcribing…",
    Tab.COMPARE: "Comparing…",
    Tab.ALIGN: "Aligning…",
    Tab.LIVE: "Listening…",
}
_NO_VOICE_MODEL = "The voice model is not at hand on this server. A run with this on first tries to download it."


@dataclass(frozen=True)
class TabControls:
    start: gr.Button
    stop: gr.Button
    status: gr.HTML
    result: gr.HTML
    downloads: gr.HTML


@dataclass
class Shown:
    """What one page has been sent."""

    properties: Properties = field(default_factory=dict)
    finished_runs: dict[Tab, Run] = field(default_factory=dict)  # whose lines it has, and now corrects by itself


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
            is_finished = state not in (State.WAITING, State.RUNNING)
            properties[controls.start] = {"value": _start_label(visit, tab, state), "interactive": visit.can_start(tab)}
            properties[controls.stop] = {"interactive": visit.can_stop()}
            properties[controls.status] = {"value": _status(visit, tab, state, queue)}
            properties[controls.downloads] = {"value": _downloads(visit, run) if run and is_finished else ""}
            if tab is Tab.COMPARE:
                properties[controls.result] = {"value": _comparisons(visit, state)}
            elif run is None or run is not shown.finished_runs.get(tab):  # lines sent anew would upset the typing
                properties[controls.result] = {"value": line_views.lines(run, is_finished) if run else ""}
                shown.finished_runs.pop(tab, None)
                if run and is_finished:
                    shown.finished_runs[tab] = run
        return properties


def _beside_the_tabs(visit: Visit) -> str:
    transcripts = [run.transcript for run in visit.runs.values() if run.transcript and run.path]
    seconds = transcripts[0].duration if transcripts else visit.source and visit.source.seconds
    mark = views.RECORDING_MARK if visit.is_recording else ""
    return views.set_aside(visit.set_aside, not visit.can_stop()) + views.expected_length(seconds or None) + mark


def _start_label(visit: Visit, tab: Tab, state: State) -> str:
    if state is State.WAITING:
        return "Waiting…"
    is_running = state is State.RUNNING
    settings = visit.runs[tab].settings if is_running else visit.settings
    if tab is Tab.TRANSCRIBE and settings.get("task") == "translate":
        return "Translating…" if is_running else "Translate"
    return _RUNNING_LABELS[tab] if is_running else START_LABELS[tab]


def _status(visit: Visit, tab: Tab, state: State, queue: RunQueue) -> str:
    run = visit.runs.get(tab)
    notices = [visit.notice] if visit.notice else []
    if run is None:
        return views.status(state, visit.refusal or _prompt(visit, tab), notices)
    shown = views.run_status(run, state, queue.place(run), [*notices, *filter(None, [visit.refusal])])
    if tab is Tab.LIVE and state is State.RUNNING and visit.feed and visit.feed.is_open:
        shown += views.microphone_request(visit.feed.token)
    return shown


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


def _downloads(visit: Visit, run: Run) -> str:
    return views.download_links(visit.downloads(run)) + line_views.timed_corrections(run) if run.segments else ""


def _comparisons(visit: Visit, state: State) -> str:
    last = visit.runs.get(Tab.COMPARE)
    if not (last and last.comparison and state is State.DONE):
        return comparison_view.table(visit.earlier_comparisons, visit.settings)
    table = comparison_view.table([*visit.earlier_comparisons, last], visit.settings)
    return table + comparison_view.comparison(last.comparison, is_stale=last.settings != visit.settings)
