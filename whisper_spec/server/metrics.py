"""What /metrics tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from whisper_spec.transcript.stats import Stats
from whisper_spec.transcript.transcript import Transcript

_COUNTED = {
    "windows": "Windows decoded",
    "tokens": "Tokens chosen by the target",
    "drafted": "Tokens proposed by a draft",
    "accepted": "Proposed tokens that stood",
}
_LATENCY_BUCKETS = (0.25, 0.5, 1, 2, 5, 10, 30, 60, 180, 600, 1800)


class Metrics:
    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        self.requests = Counter("whisper_spec_requests", "Audio requests by status", ["status"], registry=registry)
        self.active = Gauge("whisper_spec_active_requests", "Requests under way or waiting", registry=registry)
        self.sessions = Counter(
            "whisper_spec_sessions", "Live sessions, admitted or refused", ["protocol", "status"], registry=registry
        )
        self.active_sessions = Gauge("whisper_spec_active_sessions", "Live sessions open", registry=registry)
        self.active_streams = Gauge("whisper_spec_active_streams", "Their streams in the batch", registry=registry)
        self._seconds = Histogram(
            "whisper_spec_request_seconds", "To a transcript", buckets=_LATENCY_BUCKETS, registry=registry
        )
        self._audio = Counter("whisper_spec_audio_seconds", "Audio transcribed", registry=registry)
        self._counts = {
            name: Counter(f"whisper_spec_{name}", text, registry=registry) for name, text in _COUNTED.items()
        }

    def count(self, transcript: Transcript, seconds: float) -> None:
        self.requests.labels(200).inc()
        self._seconds.observe(seconds)
        self.count_work(transcript.duration, transcript.stats)

    def count_work(self, audio_seconds: float, stats: Stats) -> None:
        self._audio.inc(audio_seconds)
        for name, counter in self._counts.items():
            counter.inc(getattr(stats, name))
