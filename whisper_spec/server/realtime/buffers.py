"""The input audio buffer: how one stream becomes items."""

from abc import ABC, abstractmethod
from collections import deque

from whisper_spec.pipeline.live_source import SpeechEdge
from whisper_spec.server.errors import ApiError
from whisper_spec.server.realtime.events import Event, Item, ItemEvents, error_event
from whisper_spec.server.service import StreamEnd, StreamEvent
from whisper_spec.server.sessions import Stream
from whisper_spec.transcript.live_update import LiveUpdate


class Buffer(ABC):
    """It takes audio until it is committed or cleared, and lasts until its items are done."""

    def __init__(self, stream: Stream, offset_seconds: float, events: ItemEvents) -> None:
        """`offset_seconds` is how much audio the session had before it."""
        self.stream = stream
        self._offset_seconds = offset_seconds
        self._events = events
        self._items: deque[Item] = deque()  # not yet completed
        self._is_cleared = False

    @property
    def end_seconds(self) -> float:
        return self._offset_seconds + self.stream.source.duration

    @abstractmethod
    def commit(self) -> list[Event]: ...

    def end(self) -> list[Event]:
        """No more audio will come, though the client did not commit. What it holds still gets its text."""
        return self.commit()

    def clear(self) -> list[Event]:
        """Items that are already committed still get their text."""
        self._is_cleared = True
        events = []
        if self._items and not self._items[-1].is_committed:
            error = ApiError(400, "The buffer was cleared before this item was committed.", code="buffer_cleared")
            events = self._events.failed(self._items.pop(), error)
        self._drop_if_unwanted()
        return events

    def on_event(self, event: StreamEvent) -> list[Event]:
        match event:
            case SpeechEdge() if not self._is_cleared:
                return self._on_edge(event)
            case LiveUpdate():
                if event.text and event.language not in self._items[0].languages:
                    self._items[0].languages.append(event.language)
                return self._on_final(event.text)
            case StreamEnd(error=None):
                return self._on_end()
            case StreamEnd(error=Exception() as cause):
                error = ApiError.of(cause)
                failures = [failure for item in self._items for failure in self._events.failed(item, error)]
                return [*failures, error_event(error)]
        return []

    @abstractmethod
    def _on_edge(self, edge: SpeechEdge) -> list[Event]: ...

    @abstractmethod
    def _on_final(self, text: str) -> list[Event]: ...

    @abstractmethod
    def _on_end(self) -> list[Event]: ...

    def _complete_oldest(self) -> list[Event]:
        events = self._events.completed(self._items.popleft(), self.stream.take_warnings())
        self._drop_if_unwanted()
        return events

    def _drop_if_unwanted(self) -> None:
        if self._is_cleared and not self._items:
            self.stream.drop()


class ManualBuffer(Buffer):
    """With turn detection off: one item, with a delta at each pause."""

    def __init__(self, stream: Stream, offset_seconds: float, events: ItemEvents) -> None:
        super().__init__(stream, offset_seconds, events)
        self._items.append(Item(start_seconds=offset_seconds))

    def commit(self) -> list[Event]:
        self.stream.finish()
        self._items[0].end_seconds = self.end_seconds
        return self._events.committed(self._items[0])

    def _on_edge(self, edge: SpeechEdge) -> list[Event]:
        return []

    def _on_final(self, text: str) -> list[Event]:
        return self._events.delta(self._items[0], text)

    def _on_end(self) -> list[Event]:
        return self._complete_oldest()


class VadBuffer(Buffer):
    """With the server's turn detection: an item for each utterance."""

    def __init__(self, stream: Stream, offset_seconds: float, events: ItemEvents) -> None:
        super().__init__(stream, offset_seconds, events)
        self._owes_item = False  # a commit must give an item, even an empty one, or the client hangs

    def commit(self) -> list[Event]:
        self._owes_item = True
        return self.end()

    def end(self) -> list[Event]:
        self.stream.finish()
        return []

    def _on_edge(self, edge: SpeechEdge) -> list[Event]:
        seconds = self._offset_seconds + edge.seconds
        if edge.is_start:
            self._items.append(Item(start_seconds=seconds))
            return self._events.speech_started(self._items[-1])
        item = self._items[-1]
        item.end_seconds = seconds
        self._owes_item = False
        return self._events.speech_stopped(item) + self._events.committed(item)

    def _on_final(self, text: str) -> list[Event]:
        return self._events.delta(self._items[0], text) + self._complete_oldest()

    def _on_end(self) -> list[Event]:
        if not self._owes_item:
            return []
        self._items.append(Item())
        return self._events.committed(self._items[0]) + self._complete_oldest()
