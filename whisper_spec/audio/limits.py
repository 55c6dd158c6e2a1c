"""What no real recording exceeds. Past these a header is damaged, and believing it would take hours or gigabytes."""

from whisper_spec.errors import AudioError

_MIN_RATE, _MAX_RATE = 1_000, 3_072_000  # DSD512 decodes to 2.8 MHz
_FREE_SECONDS = 3600  # a short clip's sound may start this late
_MIN_BYTES_A_SECOND = 10  # FLAC takes about 30 for digital silence


def check_rate(rate: int) -> None:
    if not _MIN_RATE <= rate <= _MAX_RATE:
        raise AudioError(
            f"its header gives a sample rate of {rate:,} Hz, and only {_MIN_RATE:,} to {_MAX_RATE:,} Hz are read. "
            "It is probably damaged: export it again"
        )


def check_length(seconds: float, n_bytes: int) -> None:
    max_seconds = _FREE_SECONDS + n_bytes / _MIN_BYTES_A_SECOND
    if seconds > max_seconds:
        raise AudioError(
            f"it decodes to over {max_seconds / 3600:.1f} hours, more than its {n_bytes:,} bytes can hold. "
            "Its header or its timestamps are damaged: export it again"
        )
