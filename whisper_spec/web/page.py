"""The demo's page."""

from pathlib import Path
from typing import Any

import gradio as gr

from whisper_spec.audio.media_types import is_media
from whisper_spec.errors import OptionError, first_line
from whisper_spec.languages import NAMES
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.web import views
from whisper_spec.web.actions import Actions

_KEEP_UPLOADS_SECONDS = 6 * 3600


def _language_choices(engine: Engine, defaults: DecodeOptions) -> tuple[list[tuple[str, str]], str]:
    """The menu's labels and values, and the value that it starts at."""
    detect = str(defaults.language) if len(defaults.languages) > 1 else "auto"
    named = sorted((NAMES[code].title(), code) for code in engine.models.family.languages)
    initial = defaults.languages[0] if len(defaults.languages) == 1 else detect
    return [("Detect", detect), *named], initial


def _sample_clips(folder: Path | None) -> list[list[str]]:
    if folder is None:
        return []
    return [[str(path)] for path in sorted(folder.iterdir()) if is_media(Path(path.name))]


def build_page(engine: Engine, defaults: DecodeOptions, samples: Path | None) -> gr.Blocks:
    actions = Actions(engine, defaults)
    actions.warm_up()
    languages, initial_language = _language_choices(engine, defaults)
    clips = _sample_clips(samples)

    with gr.Blocks(title="whisper-spec", analytics_enabled=False, delete_cache=(600, _KEEP_UPLOADS_SECONDS)) as page:
        gr.Markdown(
            "# whisper-spec\nA small model proposes tokens and the big one checks them: its own transcript, sooner."
        )
        with gr.Row():
            with gr.Column(scale=2, min_width=280):
                recording = gr.File(label="Audio or video", elem_id="recording", height=130)
                player = gr.HTML(padding=False)
                if clips:
                    gr.Examples(clips, recording, label="Samples", api_visibility="private")
                with gr.Accordion("Record from the microphone", open=False):
                    microphone = gr.Audio(sources=["microphone"], type="filepath", show_label=False)
                language = gr.Dropdown(languages, value=initial_language, label="Language")
                task = gr.Radio(["transcribe", "translate"], value=defaults.task, label="Task")
                glossary = gr.Textbox(
                    "", label="Glossary", placeholder="Names and jargon, one a line", lines=2, max_length=5000
                )
            with gr.Column(scale=3, min_width=280):
                with gr.Tab("Transcribe"):
                    with gr.Row():
                        start = gr.Button("Transcribe", variant="primary", elem_id="transcribe", min_width=100)
                        stop = gr.Button("Stop", elem_id="stop", min_width=100)
                    status = gr.HTML(elem_id="status", padding=False)
                    segments = gr.HTML(padding=False)
                    downloads = gr.File(label="Download", file_count="multiple", interactive=False, elem_id="downloads")
                    text = gr.Textbox(visible=False, label="Text")  # for API clients
                with gr.Tab("Compare"):
                    with gr.Row():
                        compare = gr.Button("Compare", variant="primary", elem_id="compare", min_width=100)
                        stop_comparing = gr.Button("Stop", min_width=100)
                    result = gr.HTML(elem_id="comparison", padding=False)

        inputs = [recording, language, task, glossary]
        one_at_a_time: dict[str, Any] = {"concurrency_id": "model", "concurrency_limit": 1, "show_progress": "minimal"}
        transcribing = start.click(
            actions.transcribe, inputs, [status, segments, downloads, text], api_name="transcribe", **one_at_a_time
        )
        comparing = compare.click(actions.compare, inputs, result, api_name="compare", **one_at_a_time)
        for event, button, shown in ((transcribing, stop, status), (comparing, stop_comparing, result)):
            button.click(lambda: views.status("Stopped."), None, shown, cancels=event, api_visibility="private")
            event.failure(lambda: "", None, shown, api_visibility="private")
        recording.change(lambda path: views.player(path) if path else "", recording, player, api_visibility="private")
        microphone.stop_recording(lambda path: path, microphone, recording, api_visibility="private")
    return page.queue(max_size=32)


def serve(page: gr.Blocks, host: str, port: int, max_upload_mb: int) -> None:
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])  # none fetched
    try:
        page.launch(
            server_name=host,
            server_port=port,
            share=False,
            max_file_size=f"{max_upload_mb}mb",
            theme=theme,
            css=views.STYLE,
            head=views.HEAD,
            ssr_mode=False,
            footer_links=["api"],
        )
    except OSError as error:
        cause, _, _ = first_line(error).partition(".")
        raise OptionError(f"Cannot listen on {host}:{port} ({cause}). Give another --port.") from error
