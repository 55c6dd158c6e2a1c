"""The page's controls, and what each of them shows of a visit."""

from dataclasses import dataclass
from typing import Any

import gradio as gr

from whisper_spec.web import views
from whisper_spec.web.comparison_view import comparison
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


@dataclass(frozen=True)
class TabControls:
    start: gr.Button
    stop: gr.Button
    status: gr.HTML
    result: gr.HTML
    downloads: gr.HTML


@dataclass(frozen=True)
class Controls:
    upload: gr.File
    recorder: gr.Audio
    player: gr.HTML
    timer: gr.Timer  # it asks for news while a run lasts
    tabs: dict[Tab, TabControls]

    @property
    def components(self) -> list[Any]:
        of_tabs = [component for controls in self.tabs.values() for component in vars(controls).values()]
        return [self.upload, self.recorder, self.player, self.timer, *of_tabs]

    def render(self, visit: Visit, queue: RunQueue) -> Properties:
        source = visit.source
        # First: if a run ends while the rest is rendered, one more tick puts that right.
        properties: Properties = {self.timer: {"active": visit.busy_tab is not None}}
        properties[self.player] = {"value": views.player(source.playable_copy or source.path) if source else ""}
        for tab, controls in self.tabs.items():
            state = visit.state(tab)
            properties[controls.start] = {"value": _start_label(tab, state), "interactive": visit.can_start(tab)}
            properties[controls.stop] = {"interactive": visit.can_stop()}
            properties[controls.status] = {"value": _status(visit, tab, state, queue)}
            properties[controls.result] = {"value": _result(visit.runs.get(tab), state)}
            properties[controls.downloads] = {"value": _downloads(visit, tab, state)}
        return properties


def _start_label(tab: Tab, state: State) -> str:
    if state is State.WAITING:
        return "Waiting…"
    return _RUNNING_LABELS[tab] if state is State.RUNNING else START_LABELS[tab]


def _status(visit: Visit, tab: Tab, state: State, queue: RunQueue) -> str:
    run = visit.runs.get(tab)
    if run is None:
        return views.status(state, visit.refusal or _prompt(visit, tab))
    shown = views.run_status(run, state, queue.place(run), [visit.refusal] if visit.refusal else [])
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


def _result(run: Run | None, state: State) -> str:
    """Corrections are left out. The browser has them, and lines sent anew would upset the one that is being typed."""
    if run is None:
        return ""
    is_done = state is State.DONE
    if is_done and run.comparison:
        return comparison(run.comparison)
    return views.lines(run.segments, can_play=run.path is not None, can_edit=is_done, partial_text=run.partial_text)


def _downloads(visit: Visit, tab: Tab, state: State) -> str:
    if state is State.DONE and visit.runs[tab].segments:
        return views.download_links(visit.downloads(tab))
    return ""
