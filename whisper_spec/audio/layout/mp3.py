"""Holes in an MP3. Its frames carry no times, so a decoder that skips a hole makes every later time early."""

from dataclasses import dataclass, field

from whisper_spec.audio.layout.mp3_frames import Frame, Totals, find_run, frames_from, totals_at
from whisper_spec.audio.layout.part import FileBytes, Hole, Part
from whisper_spec.audio.layout.signatures import kind_at, skip_tags, skip_zeros

_GRID_TOLERANCE_BYTES = 1.5  # padding keeps constant-rate frames within a byte of their places


@dataclass
class _Survey:
    """What a walk over one recording's frames finds."""

    first_frame: int
    totals: Totals | None
    end: int = 0
    frames_end: int = 0
    n_frames: int = 0
    last_frame: Frame = field(default_factory=lambda: Frame(0, 0.0, 0))
    bit_rates: set[int] = field(default_factory=set)
    tags: list[range] = field(default_factory=list)
    damage: list[range] = field(default_factory=list)


def mp3_part(file: FileBytes, start: int) -> Part:
    first_frame = find_run(file, skip_tags(file, start))
    if first_frame is None:
        return Part([range(start, file.size)], file.size)
    survey = _survey(file, first_frame)

    pieces, holes = [], []
    position, n_kept = start, 0
    for left_out in sorted(survey.tags + survey.damage, key=lambda stretch: stretch.start):
        pieces.append(range(position, left_out.start))
        n_kept += len(pieces[-1])
        position = left_out.stop
        holes.append((n_kept, left_out))
    pieces.append(range(position, survey.end))
    return Part(pieces, survey.end, holes=_measure_holes(holes, survey))


def _survey(file: FileBytes, position: int) -> _Survey:
    survey = _Survey(position, totals_at(file, position), end=file.size)
    if survey.totals:  # its frame holds no sound, and may have any bit rate
        position += next(frames_from(file, position)).n_bytes
    while True:
        run_start = position
        position = survey.frames_end = _count_run(file, position, survey)
        after_tags = skip_tags(file, position)
        if skip_zeros(file, after_tags) >= file.size:
            return survey
        if kind_at(file, after_tags):
            survey.end = position
            return survey

        # The last frame is whole only if a tag follows it. If bytes were removed, the next one starts inside it.
        has_tags = after_tags > position
        last_frame_start = max(position - survey.last_frame.n_bytes, run_start)
        resumed = find_run(file, after_tags if has_tags else last_frame_start + 1)
        if resumed is None:
            return survey
        is_tag_only = has_tags and resumed == skip_zeros(file, after_tags)
        if totals_at(file, resumed):
            survey.end = position if is_tag_only else resumed
            return survey
        if is_tag_only:
            survey.tags.append(range(position, resumed))
        else:
            survey.damage.append(range(last_frame_start, resumed))
            survey.n_frames -= last_frame_start < position
        position = resumed


def _count_run(file: FileBytes, position: int, survey: _Survey) -> int:
    """Returns where the frames stop, or where another recording opens."""
    n_declared = survey.totals.n_frames if survey.totals else 0
    for frame in frames_from(file, position):
        may_be_over = abs(survey.n_frames - n_declared) <= 1  # encoders differ on whether the first frame counts
        if may_be_over and totals_at(file, position):
            break
        survey.n_frames += 1
        survey.bit_rates.add(frame.bit_rate)
        survey.last_frame = frame
        position += frame.n_bytes
    return position


def _measure_holes(left_out: list[tuple[int, range]], survey: _Survey) -> list[Hole]:
    """left_out: each stretch of the file, after its position among the bytes that are kept."""
    damage = set(survey.damage)
    if not damage:
        return []
    frame = survey.last_frame
    all_bytes = survey.frames_end - survey.first_frame
    is_constant = len(survey.bit_rates) == 1
    if is_constant:
        frame_bytes = frame.bit_rate * frame.seconds / 8
    else:
        good_bytes = all_bytes - sum(len(stretch) for _, stretch in left_out)
        frame_bytes = good_bytes / max(survey.n_frames, 1)

    # With no byte missing, the frames that are missing can only be those of the one hole.
    totals = survey.totals or Totals(0, 0)
    has_every_byte = 0 < totals.n_bytes <= all_bytes
    is_counted = len(damage) == 1 and has_every_byte and totals.n_frames >= survey.n_frames

    holes = []
    for position, stretch in left_out:
        if stretch not in damage:
            continue
        n_frames = round(len(stretch) / frame_bytes)
        is_on_grid = is_constant and abs(len(stretch) - n_frames * frame_bytes) < _GRID_TOLERANCE_BYTES
        if is_counted:
            n_frames = totals.n_frames - survey.n_frames
        # Whole frames may have gone too, which leaves the rest on the grid.
        lacks_bytes = all_bytes + frame_bytes < totals.n_bytes
        is_exact = is_counted or (is_on_grid and not lacks_bytes)
        holes.append(Hole(position, n_frames * frame.seconds, is_exact))
    return holes
