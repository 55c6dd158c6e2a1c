"""A time in a recording, as notices give it."""


def clock(seconds: float) -> str:
    """As a player shows it, and in seconds: `0:01:05.0 (65.0 s)`."""
    whole_minutes, rest = divmod(round(seconds, 1), 60)
    hours, minutes = divmod(int(whole_minutes), 60)
    return f"{hours}:{minutes:02}:{rest:04.1f} ({seconds:.1f} s)"
