"""The demo's page: its layout, and which event does what."""

from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import gradio as gr

from whisper_spec.audio.media_types import is_media
from whisper_spec.errors import OptionError, first_line
from whisper_spec.languages import NAMES
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.web.actions import Actions
from whisper_spec.web.controls import START_LABELS, Controls, TabControls
from whisper_spec.web.drafts import load_drafts
from whisper_spec.web.endpoints import Endpoints
from whisper_spec.web.events import Action, Events
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.sessions import KEEP_SECONDS, SWEEP_SECONDS
from whisper_spec.web.visit import Tab, Visit

_TICK_SECONDS = 0.3
_DRAFT_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 16)
_MAX_API_CALLS = 16  # each holds one of Gradio's 40 threads while it waits
_MAX_EVENTS = 256  # in Gradio's own queue: further API calls, and the pages' ticks


def build_page(
    engine: Engine, defaults: DecodeOptions, samples: Path | None, max_upload_mb: int, more_drafts: Sequence[str] = ()
) -> gr.Blocks:
    engines = load_drafts(engine, defaults, more_drafts)
    queue = RunQueue()
    actions = Actions(engines, defaults, queue, max_upload_mb)

    with gr.Blocks(title="whisper-spec", analytics_enabled=False, delete_cache=(SWEEP_SECONDS, KEEP_SECONDS)) as page:
        gr.Markdown(
            "# whisper-spec\nA small model proposes tokens and the big one checks them: its own transcript, sooner."
        )
        with gr.Row(elem_id="layout"):
            with gr.Column(elem_id="source", min_width=0):
                upload, player, recorder = _source_controls(samples)
            with gr.Column(elem_id="work", min_width=0):
                tabs, own_inputs = _tabs(list(engines), defaults)
            with gr.Column(elem_id="settings", min_width=0):
                settings = _settings(engine, defaults)
        controls = Controls(upload, recorder, player, gr.Timer(_TICK_SECONDS, active=False), tabs)

        events = Events(controls, queue)
        events.on(page.load)
        page.unload(events.disconnect)
        events.on(controls.timer.tick, trigger_mode="once")
        _connect_source(events, controls, actions)
        _connect_script(events, actions, max_upload_mb)
        starts: dict[Tab, Action] = {
            Tab.TRANSCRIBE: actions.transcribe,
            Tab.COMPARE: actions.compare,
            Tab.ALIGN: actions.align,
            Tab.LIVE: actions.listen,
        }
        for tab, start in starts.items():
            events.on(tabs[tab].start.click, start, [*settings, *own_inputs.get(tab, ())], trigger_mode="once")
            events.on(tabs[tab].stop.click, Visit.stop, js="async () => { await window.endCapture(); return []; }")
        _add_endpoints(Endpoints(engine, defaults, queue), [upload, *settings])
    return page.queue(max_size=_MAX_EVENTS)


def launch(page: gr.Blocks, host: str, port: int, max_upload_mb: int) -> None:
    """Returns once it listens."""
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])  # none fetched
    try:
        page.launch(
            server_name=host,
            server_port=port,
            share=False,
            max_file_size=f"{max_upload_mb}mb",
            theme=theme,
            css=_read("page.css"),
            ssr_mode=False,
            footer_links=["api"],
            prevent_thread_lock=True,
        )
    except OSError as error:
        cause, _, _ = first_line(error).partition(".")
        raise OptionError(f"Cannot listen on {host}:{port} ({cause}). Give another --port.") from error


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _html(elem_id: str) -> gr.HTML:
    return gr.HTML(elem_id=elem_id, padding=False, js_on_load=None, apply_default_css=False)


def _source_controls(samples: Path | None) -> tuple[gr.File, gr.HTML, gr.Audio]:
    upload = gr.File(label="Audio or video", elem_id="recording", height=110)
    player = _html("player")
    clips = [[str(path)] for path in sorted(samples.iterdir()) if is_media(Path(path.name))] if samples else []
    if clips:
        gr.Examples(clips, upload, label="Samples", api_visibility="private")
    with gr.Accordion("Record from the microphone", open=False):
        recorder = gr.Audio(sources=["microphone"], type="filepath", show_label=False, elem_id="recorder")
    return upload, player, recorder


def _tabs(drafts: list[str], defaults: DecodeOptions) -> tuple[dict[Tab, TabControls], dict[Tab, list[Any]]]:
    """Each tab's controls, and the inputs that only it has."""
    tabs = {}
    own_inputs: dict[Tab, list[Any]] = {}
    for tab in Tab:
        with gr.Tab(tab.title(), render_children=True):
            with gr.Row():
                start = gr.Button(
                    START_LABELS[tab], variant="primary", interactive=False, elem_id=tab.value, min_width=100
                )
                stop = gr.Button("Stop", interactive=False, elem_id=f"{tab}-stop", min_width=100)
            if tab is Tab.COMPARE:
                own_inputs[tab] = _draft_menus(drafts, defaults)
            elif tab is Tab.ALIGN:
                hint = "Paste the words that are spoken"
                own_inputs[tab] = [
                    gr.Textbox(label="Script", placeholder=hint, lines=3, max_lines=8, max_length=300_000)
                ]
            status = _html(f"{tab}-status")
            with gr.Column(elem_id=f"{tab}-result", elem_classes="ws-result", min_width=0):
                result = _html(f"{tab}-text")
                downloads = _html(f"{tab}-downloads")
            tabs[tab] = TabControls(start, stop, status, result, downloads)
    return tabs, own_inputs


def _draft_menus(drafts: list[str], defaults: DecodeOptions) -> list[gr.Dropdown]:
    initial_length = defaults.draft_length or 0
    lengths = [(str(length or "Adaptive"), length) for length in sorted({0, initial_length, *_DRAFT_LENGTHS})]
    with gr.Row():
        draft = gr.Dropdown(drafts, value=drafts[0], label="Draft", filterable=False, min_width=120)
        length = gr.Dropdown(lengths, value=initial_length, label="Draft length", filterable=False, min_width=120)
    return [draft, length]


def _settings(engine: Engine, defaults: DecodeOptions) -> list[Any]:
    detect = str(defaults.language) if len(defaults.languages) > 1 else "auto"
    named = sorted((NAMES[code].title(), code) for code in engine.models.family.languages)
    initial = defaults.languages[0] if len(defaults.languages) == 1 else detect
    return [
        gr.Dropdown([("Detect", detect), *named], value=initial, label="Language"),
        gr.Radio(["transcribe", "translate"], value=defaults.task, label="Task"),
        gr.Textbox("", label="Glossary", placeholder="Names and jargon, one a line", lines=2, max_length=5000),
    ]


def _connect_source(events: Events, controls: Controls, actions: Actions) -> None:
    events.on_choice(controls.upload, partial(actions.choose, is_take=False))
    events.on_choice(controls.recorder, partial(actions.choose, is_take=True))
    events.on(controls.recorder.start_recording, Visit.start_recording)
    events.empty_on(controls.recorder.start_recording, controls.upload)


def _connect_script(events: Events, actions: Actions, max_upload_mb: int) -> None:
    def feed(chunk: dict[str, Any]) -> None:  # Gradio marks a server function, which it cannot do to a method
        actions.feed(chunk)

    script: Any = gr.HTML(
        elem_id="script",
        js_on_load=_read("microphone.js") + _read("page.js"),
        server_functions=[feed],
        max_upload_bytes=max_upload_mb * 2**20,
    )
    events.on_message(script.edit, actions.correct)
    events.on_message(script.submit, actions.refuse)
    events.on_slow(script.retry, actions.make_playable)


def _add_endpoints(endpoints: Endpoints, inputs: list[Any]) -> None:
    with gr.Column(visible=False):
        trigger = gr.Button()
        status, segments, result = gr.HTML(), gr.HTML(), gr.HTML()
        downloads = gr.File(label="Download", file_count="multiple")
        text = gr.Textbox(label="Text")
    limit: dict[str, Any] = {"concurrency_id": "api", "concurrency_limit": _MAX_API_CALLS}
    trigger.click(endpoints.transcribe, inputs, [status, segments, downloads, text], api_name="transcribe", **limit)
    trigger.click(endpoints.compare, inputs, result, api_name="compare", **limit)
