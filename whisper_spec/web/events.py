"""Gradio's events, tied to visits: each one changes its visit, and the page is then rendered from that."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from whisper_spec.web.controls import Controls, Properties, Shown
from whisper_spec.web.jobs import page_settings
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.sessions import Sessions
from whisper_spec.web.visit import Visit

Action = Callable[..., None]  # takes a visit, and then the event's values

# Outside Gradio's queue, an event is one request, which network.js can send again.
# The queue answers in a stream, and reloads the page if that breaks.
_PLAIN: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


class Events:
    def __init__(self, controls: Controls, queue: RunQueue, sessions: Sessions) -> None:
        self._controls = controls
        self._queue = queue
        self._sessions = sessions

    def on(self, trigger: Any, action: Action | None = None, inputs: Sequence[Any] = (), **settings: Any) -> None:
        """Without an action, the page is only rendered."""
        self._listen(trigger, lambda visit, _, *values: action and action(visit, *values), inputs, **settings)

    def on_settings(self, trigger: Any, fields: Sequence[Any]) -> None:
        """They are the page's and not the visit's, since a duplicated tab has its own."""

        def note(_: Visit, shown: Shown, *values: Any) -> None:
            shown.settings = page_settings(*values)

        self._listen(trigger, note, fields, trigger_mode="always_last")

    def on_choice(self, box: Any, action: Action) -> None:
        """For the upload box and the recorder."""

        def choose(visit: Visit, shown: Shown, name: str | None) -> None:
            shown.properties[box] = {"value": name}  # sent back, it could undo the visitor's next choice
            action(visit, name)

        self._listen(box.change, choose, [box])

    def on_message(self, trigger: Any, action: Action) -> None:
        """For an event of the page's own script, which brings its values with it."""

        def handle(request: gr.Request, event: gr.EventData) -> Any:
            return self._answer(request, lambda visit, _: action(visit, event.message))

        trigger(handle, None, self._controls.components, trigger_mode="multiple", **_PLAIN)

    def _listen(self, trigger: Any, change: Callable[..., Any], inputs: Sequence[Any], **settings: Any) -> None:
        def handle(request: gr.Request, *values: Any) -> Any:
            return self._answer(request, lambda visit, shown: change(visit, shown, *values))

        trigger(handle, list(inputs), self._controls.components, **_PLAIN | {"trigger_mode": "multiple"} | settings)

    def _answer(self, request: gr.Request, change: Callable[[Visit, Shown], Any]) -> Properties:
        """Only what has changed, so that the player plays on and a long transcript is sent once.
        An event whose answer was lost comes again, and then gets the same one."""
        session = self._sessions.open(request.headers["Visit"], request.headers["Visit-Is-New"] == "true")
        number = int(request.headers["Event-Number"])
        with session.lock:
            shown = session.page(request.session_hash)
            if number > shown.event_number:
                session.visit.drop_expired_source()
                change(session.visit, shown)
                properties = self._controls.render(session.visit, self._queue, shown)
                shown.answer = {each: own for each, own in properties.items() if own != shown.properties.get(each)}
                shown.properties |= properties
                shown.event_number = number
            updates = {each: gr.update(**own) for each, own in shown.answer.items()}
        return updates or {self._controls.player: gr.skip()}  # Gradio would take an empty dict for a value
