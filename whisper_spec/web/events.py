"""Gradio's events, tied to visits: each one changes its visit, and the page is then rendered from that."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder

from whisper_spec.web.controls import Controls, Properties
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.sessions import Sessions
from whisper_spec.web.visit import Visit

Action = Callable[..., None]  # takes a visit, and then the event's values

_UNSEEN: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


class Events:
    def __init__(self, controls: Controls, queue: RunQueue) -> None:
        self._controls = controls
        self._queue = queue
        self._sessions = Sessions(Path(get_upload_folder()))

    def on(self, trigger: Any, action: Action | None = None, inputs: Sequence[Any] = (), **settings: Any) -> None:
        """Without an action, the page is only rendered."""

        def handle(request: gr.Request, *values: Any) -> Any:
            if action:
                action(self._visit(request), *values)
            return self._updates(request)

        self._in_turn(trigger, handle, inputs, settings)

    def on_choice(self, box: Any, action: Action) -> None:
        """For the upload box and the recorder. Only the one that holds the visit's audio stays filled."""

        def handle(request: gr.Request, name: str | None) -> Any:
            visit = self._visit(request)
            action(visit, name)
            updates = self._updates(request)
            if name:
                for other in (self._controls.upload, self._controls.recorder):
                    if other is not box or visit.source is None:
                        updates[other] = gr.update(value=None)
            return updates

        self._in_turn(box.change, handle, [box], {})

    def on_message(self, trigger: Any, action: Action) -> None:
        """For an event of the page's own script, which brings its values with it."""

        def handle(request: gr.Request, event: gr.EventData) -> Any:
            action(self._visit(request), event.message)
            return self._updates(request)

        self._in_turn(trigger, handle, (), {})

    def on_slow(self, trigger: Any, action: Action) -> None:
        """For an action that the other events must not wait for."""

        def handle(request: gr.Request) -> None:
            action(self._visit(request))

        self.on(trigger(handle, trigger_mode="multiple", **_UNSEEN).then)

    def empty_on(self, trigger: Any, box: Any) -> None:
        trigger(lambda: None, None, box, **_UNSEEN)

    def disconnect(self, request: gr.Request) -> None:
        self._sessions.disconnect(request.session_hash)

    def _in_turn(
        self, trigger: Any, handle: Callable[..., Any], inputs: Sequence[Any], settings: dict[str, Any]
    ) -> None:
        """One event at a time, so that an older rendering never overtakes a newer one."""
        settings = {"trigger_mode": "multiple", **_UNSEEN, **settings}
        trigger(handle, list(inputs), self._controls.components, concurrency_id="page", concurrency_limit=1, **settings)

    def _visit(self, request: gr.Request) -> Visit:
        return self._sessions.open(request.session_hash).visit

    def _updates(self, request: gr.Request) -> Properties:
        """Only what has changed, so that the player plays on and a long transcript is sent once."""
        session = self._sessions.open(request.session_hash)
        properties = self._controls.render(session.visit, self._queue)
        sent = session.sent
        session.sent = properties
        changed = {component: gr.update(**own) for component, own in properties.items() if own != sent.get(component)}
        return changed or {self._controls.player: gr.skip()}  # Gradio would take an empty dict for a value
