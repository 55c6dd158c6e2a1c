"""Gradio's events, tied to visits: each one changes its visit, and the page is then rendered from that."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from whisper_spec.web.controls import Controls, Properties, Shown
from whisper_spec.web.run_queue import RunQueue
from whisper_spec.web.sessions import Sessions
from whisper_spec.web.storage import ARRIVAL, VISIT_KEY
from whisper_spec.web.visit import Visit

Action = Callable[..., None]  # takes a visit, and then the event's values

_UNSEEN: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "trigger_mode": "multiple"}
_IN_TURN: dict[str, Any] = {"concurrency_id": "page", "concurrency_limit": 1}  # no rendering overtakes a newer one


class Events:
    def __init__(self, controls: Controls, queue: RunQueue, sessions: Sessions) -> None:
        self._controls = controls
        self._queue = queue
        self._sessions = sessions
        self._key = gr.Textbox(visible=False)  # the first input of every event, which its script fills in

    def on_load(self, page: gr.Blocks, action: Action) -> None:
        """`action` gets the corrections that the browser has kept."""

        def handle(request: gr.Request, key: str, has_been_here: bool, corrections: str) -> Any:
            session = self._sessions.open(key, is_new=not has_been_here)
            action(session.visit, json.loads(corrections))
            shown = session.page(request.session_hash)
            shown.finished_runs.clear()
            return self._updates(session.visit, shown)

        inputs = [self._key, gr.Checkbox(visible=False), gr.Textbox(visible=False)]
        script = f"() => [{VISIT_KEY}, ...{ARRIVAL}]"
        page.load(handle, inputs, self._controls.components, js=script, **_UNSEEN, **_IN_TURN)
        page.unload(self._disconnect)

    def on(self, trigger: Any, action: Action | None = None, inputs: Sequence[Any] = (), **settings: Any) -> None:
        """Without an action, the page is only rendered."""

        def handle(request: gr.Request, key: str, *values: Any) -> Any:
            visit, shown = self._open(request, key)
            if action:
                action(visit, *values)
            return self._updates(visit, shown)

        self._listen(trigger, handle, inputs, **settings)

    def on_choice(self, box: Any, action: Action) -> None:
        """For the upload box and the recorder."""

        def handle(request: gr.Request, key: str, name: str | None) -> Any:
            visit, shown = self._open(request, key)
            shown.properties[box] = {"value": name}  # sent back, it could undo the visitor's next choice
            action(visit, name)
            return self._updates(visit, shown)

        self._listen(box.change, handle, [box])

    def on_message(self, trigger: Any, action: Action) -> None:
        """For an event of the page's own script, which brings its values with it."""

        def handle(request: gr.Request, event: gr.EventData, key: str) -> Any:
            visit, shown = self._open(request, key)
            action(visit, event.message)
            return self._updates(visit, shown)

        self._listen(trigger, handle, ())

    def on_slow(self, trigger: Any, action: Action) -> None:
        """For an action that the other events must not wait for."""

        def handle(key: str) -> None:
            action(self._sessions.open(key).visit)

        self.on(trigger(handle, [self._key], js=_with_key(0), **_UNSEEN).then)

    def _disconnect(self, request: gr.Request) -> None:
        self._sessions.disconnect(request.session_hash)

    def _listen(
        self, trigger: Any, handle: Callable[..., Any], inputs: Sequence[Any], first: str = "", **settings: Any
    ) -> None:
        script = _with_key(len(inputs), first)
        trigger(handle, [self._key, *inputs], self._controls.components, js=script, **_UNSEEN | _IN_TURN | settings)

    def _open(self, request: gr.Request, key: str) -> tuple[Visit, Shown]:
        session = self._sessions.open(key)
        return session.visit, session.page(request.session_hash)

    def _updates(self, visit: Visit, shown: Shown) -> Properties:
        """Only what has changed, so that the player plays on and a long transcript is sent once."""
        properties = self._controls.render(visit, self._queue, shown)
        changed = {each: gr.update(**own) for each, own in properties.items() if own != shown.properties.get(each)}
        shown.properties |= properties
        return changed or {self._controls.player: gr.skip()}  # Gradio would take an empty dict for a value


def _with_key(n_inputs: int, first: str = "") -> str:
    """An event's script. `first` is what it does before anything is sent."""
    return f"async (_, ...values) => {{ {first}; return [{VISIT_KEY}, ...values.slice(0, {n_inputs})]; }}"
