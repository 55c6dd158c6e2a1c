"""The demo's Gradio app: its layout, which event does what, and launching it safely."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NoReturn

import gradio as gr
from fastapi import APIRouter, HTTPException
from gradio import processing_utils, routes
from gradio.utils import get_upload_folder

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.media_types import is_media
from whisper_spec.checkpoints.hub import offline
from whisper_spec.errors import ModelError, OptionError, first_line
from whisper_spec.languages import NAMES
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.web.actions import Actions
from whisper_spec.web.comparison import load_drafts
from whisper_spec.web.controls import START_LABELS, Controls, TabControls
from whisper_spec.web.endpoints import Endpoints
from whisper_spec.web.events import Action, Events
from whisper_spec.web.live import MAX_SAMPLES
from whisper_spec.web.routes import page_routes
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.sessions import KEEP_SECONDS, SWEEP_SECONDS, Sessions
from whisper_spec.web.storage import keep_fields, keep_tab
from whisper_spec.web.visit import Tab, Visit

_TICK_SECONDS = 0.3
_DRAFT_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 16)
_MAX_SPEAKERS = 20
_MAX_SCRIPT = 300_000
_MAX_API_CALLS = 16  # each holds one of Gradio's 40 threads while it waits
_MAX_WAITING_API_CALLS = 256


def build_page(
    engine: Engine, defaults: DecodeOptions, samples: Path | None, max_upload_mb: int, more_drafts: Sequence[str] = ()
) -> tuple[gr.Blocks, APIRouter]:
    engines = load_drafts(engine, defaults, more_drafts)
    queue = RunQueue()
    sessions = Sessions(Path(get_upload_folder()), queue)
    actions = Actions(engines, defaults, queue, max_upload_mb)
    with suppress(ModelError), offline():
        engine.models.speaker_models.load()

    with gr.Blocks(title="whisper-spec", analytics_enabled=False, delete_cache=(SWEEP_SECONDS, KEEP_SECONDS)) as page:
        gr.Markdown(
            "# whisper-spec\nA small model proposes tokens and the big one checks them: its own transcript, sooner."
        )
        with gr.Row(elem_id="layout"):
            with gr.Column(elem_id="source", min_width=0):
                upload, player, recorder = _source_controls(samples)
            with gr.Column(elem_id="work", min_width=0):
                aside = _html("aside")
                tabs, own_inputs = _tabs(list(engines), defaults)
            with gr.Column(elem_id="settings", min_width=0):
                settings = _settings(engine, defaults)
        keep_fields(page, [*settings, *(field for fields in own_inputs.values() for field in fields)])
        timer = gr.Timer(_TICK_SECONDS, active=False)
        speakers, _ = own_inputs[Tab.TRANSCRIBE]
        controls = Controls(upload, recorder, player, aside, timer, tabs, speakers, engine.models.speaker_models)

        events = Events(controls, queue, sessions)
        events.on(page.load, actions.arrive)
        script = _script(max_upload_mb)
        compared = [*settings, *own_inputs[Tab.COMPARE]]
        for trigger in (script.tell_settings, *(field.change for field in compared)):
            events.on_settings(trigger, compared)
        events.on(script.refresh)
        events.on_message(script.refuse, actions.refuse)
        events.on_message(script.bring_back, Visit.bring_back)
        events.on(controls.timer.tick, trigger_mode="once")
        _connect_source(events, controls, actions)
        starts: dict[Tab, Action] = {
            Tab.TRANSCRIBE: actions.transcribe,
            Tab.COMPARE: actions.compare,
            Tab.ALIGN: actions.align,
        }
        for tab, start in starts.items():
            events.on(tabs[tab].start.click, start, [*settings, *own_inputs[tab]], trigger_mode="once")
        tabs[Tab.LIVE].start.click(None, settings, js="(...values) => { window.listen(...values); }")
        is_dictating = gr.Checkbox(visible=False)
        for tab in Tab:
            events.on(tabs[tab].stop.click, Visit.stop, [is_dictating], js="() => window.endCapture()")
        _add_endpoints(Endpoints(engine, defaults, queue), [upload, *settings])
    return page.queue(max_size=_MAX_WAITING_API_CALLS), page_routes(sessions, actions)


def launch(page: gr.Blocks, router: APIRouter, host: str, port: int, max_upload_mb: int) -> None:
    """Returns once it listens."""
    _refuse_urls()
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])  # none fetched
    try:
        page.launch(
            server_name=host,
            server_port=port,
            share=False,
            max_file_size=f"{max_upload_mb}mb",
            theme=theme,
            css=_read("page.css"),
            head=f"<script>{_read('visit.js', 'network.js')}</script>",  # before Gradio sends anything
            app_kwargs={"routes": router.routes},
            ssr_mode=False,
            num_workers=0,  # they are processes of their own, which would relay URLs
            run_history=False,  # a caller could have it sent to a bucket on the hub
            footer_links=["api"],
            prevent_thread_lock=True,
        )
    except OSError as error:
        cause, _, _ = first_line(error).partition(".")
        raise OptionError(f"Cannot listen on {host}:{port} ({cause}). Give another --port.") from error


def _refuse_urls() -> None:
    """Gradio fetches any public URL that a caller names in place of a file, and has no setting for it.
    It does so through two functions, which are replaced here for the whole process."""
    refusal = "This demo fetches no URLs. Upload the file."

    async def fetch(*_: Any, **__: Any) -> NoReturn:
        raise gr.Error(refusal, print_exception=False)

    async def relay(*_: Any, **__: Any) -> NoReturn:
        raise HTTPException(403, refusal)

    processing_utils.async_ssrf_protected_get = fetch  # an input that is a URL
    routes.secure_url_stream_response = relay  # /gradio_api/file=URL


def _read(*names: str) -> str:
    return "".join(files(__package__).joinpath(name).read_text(encoding="utf-8") for name in names)


def _html(elem_id: str, *classes: str) -> gr.HTML:
    return gr.HTML(elem_id=elem_id, elem_classes=list(classes), padding=False, js_on_load=None, apply_default_css=False)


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
    items, controls, own_inputs = {}, {}, {}
    with gr.Tabs():
        for tab in Tab:
            with gr.Tab(tab.title(), id=tab.value, render_children=True, elem_classes="ws-tab") as items[tab]:
                with gr.Row(elem_classes="ws-buttons"):
                    button: dict[str, Any] = {"interactive": tab is Tab.LIVE, "min_width": 100}
                    label = START_LABELS[tab]
                    start = gr.Button(label, variant="primary", elem_id=tab.value, elem_classes="ws-start", **button)
                    stop = gr.Button("Stop", elem_id=f"{tab}-stop", **button)
                own_inputs[tab] = _own_inputs(tab, drafts, defaults)
                if tab is Tab.LIVE:
                    gr.HTML('<p id="live-note"></p>', padding=False, js_on_load=None, apply_default_css=False)
                controls[tab] = TabControls(start, stop, _html(f"{tab}-status"), _html(f"{tab}-result", "ws-result"))
    keep_tab(items)
    return controls, own_inputs


def _own_inputs(tab: Tab, drafts: list[str], defaults: DecodeOptions) -> list[Any]:
    match tab:
        case Tab.TRANSCRIBE:
            counts = [(str(count or "Detect"), count) for count in range(_MAX_SPEAKERS + 1)]
            with gr.Row(elem_id="speakers", visible=not defaults.split_channels):
                switch = gr.Checkbox(label="Label speakers", container=False)
                return [switch, gr.Dropdown(counts, value=0, label="Number of speakers")]
        case Tab.COMPARE:
            return _draft_menus(drafts, defaults)
        case Tab.ALIGN:
            size: dict[str, Any] = {"lines": 3, "max_lines": 8, "max_length": _MAX_SCRIPT}
            return [gr.Textbox(label="Script", placeholder="Paste the words that are spoken", elem_id="words", **size)]
    return []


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
    hint = "Names and jargon, one a line"
    return [
        gr.Dropdown([("Detect", detect), *named], value=initial, label="Language"),
        gr.Radio(["transcribe", "translate"], value=defaults.task, label="Task"),
        gr.Textbox("", label="Glossary", placeholder=hint, lines=2, max_length=5000, elem_id="glossary"),
    ]


def _connect_source(events: Events, controls: Controls, actions: Actions) -> None:
    events.on_choice(controls.upload, partial(actions.choose, is_take=False))
    events.on_choice(controls.recorder, partial(actions.choose, is_take=True))
    events.on(controls.recorder.start_recording, Visit.start_recording)


def _script(max_upload_mb: int) -> Any:
    """Gradio makes an event of each name that the scripts give to `trigger`."""
    return gr.HTML(
        elem_id="script",
        js_on_load=_read("microphone.js", "dictation.js", "page.js"),
        max_upload_bytes=max_upload_mb * 2**20,
        sample_rate=SAMPLE_RATE,
        max_samples=MAX_SAMPLES,
    )


def _add_endpoints(endpoints: Endpoints, inputs: list[Any]) -> None:
    with gr.Column(visible=False):
        trigger = gr.Button()
        status, segments, result = gr.HTML(), gr.HTML(), gr.HTML()
        downloads = gr.File(label="Download", file_count="multiple")
        text = gr.Textbox(label="Text")
    limit: dict[str, Any] = {"concurrency_id": "api", "concurrency_limit": _MAX_API_CALLS}
    trigger.click(endpoints.transcribe, inputs, [status, segments, downloads, text], api_name="transcribe", **limit)
    trigger.click(endpoints.compare, inputs, result, api_name="compare", **limit)
