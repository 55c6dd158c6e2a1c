"""Times in a recording, as people write them."""


def clock(seconds: float, decimals: int = 0, hour_digits: int = 1) -> str:
    """`0:01:05`, or `00:01:05.250` with three decimals and two digits for the hours.
    With no digits for the hours it is `1:05` in the first hour, as a player shows it."""
    scale = 10**decimals
    ticks = round(round(seconds, decimals) * scale) if decimals else int(seconds)
    whole_seconds, fraction = divmod(ticks, scale)
    minutes, whole_seconds = divmod(whole_seconds, 60)
    hours, minutes = divmod(minutes, 60)
    text = f"{hours:0{hour_digits}}:{minutes:02}" if hours or hour_digits else str(minutes)
    text += f":{whole_seconds:02}"
    return f"{text}.{fraction:0{decimals}}" if decimals else text


def player_clock(seconds: float) -> str:
    return clock(seconds, hour_digits=0)


def moment(seconds: float) -> str:
    """For a warning, in both forms that a user may search by: `0:01:05.0 (65.0 s)`."""
    return f"{clock(seconds, decimals=1)} ({seconds:.1f} s)"


def parse_seconds(text: str) -> float:
    """From seconds, m:ss or h:mm:ss. Raises ValueError for anything else."""
    parts = text.split(":")
    if len(parts) > 3 or any(part.strip().startswith("-") for part in parts):
        raise ValueError(f"{text!r} is not a time")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
