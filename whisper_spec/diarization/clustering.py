"""From a recording's tracks to its speakers, and their turns.

A piece is up to 2 s of one track, and has a vector. Pieces are merged into groups, until those that are left are
distinct enough to be the speakers. Every frame then goes to the one that it is most like."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from whisper_spec.audio.speech import runs
from whisper_spec.diarization.groups import Groups
from whisper_spec.diarization.models import CHUNK_FRAMES
from whisper_spec.diarization.tracks import FRAME_SECONDS, Track, is_telephone
from whisper_spec.transcript.segments import Turn
from whisper_spec.transcript.speakers import Talk, joined_turns

_SAME_FIRST_GROUP = 0.65  # the mean cosine between pieces
# The next ones are values of `Groups.likeness`.
_SURELY_THE_SAME = 0.9
_SAME_SPEAKER = 0.68
_SAME_CALLER = 0.8  # both voices share a telephone's colour, and a call seldom has only one
_CHANCE = 0.8  # 1 s of a voice can fall this far short of being like the rest of it, and 4 s half as far
_CHANCE_IN_A_CALL = 0.58  # nobody there moves away from the microphone
_CHANCE_IF_TOLD = 0.35  # unlike those at a meeting, all who are counted in a call do speak
_SOUNDS_LIKE_A_SPEAKER = 0.5  # as a "mm" does that the model did not write, and a ring tone does not
_STRAY_SHARE = 0.01  # of a channel's speech: in a long recording, laughs and asides make small groups of their own
_MAX_STRAY_SECONDS = 10.0
_MIN_WORDS_SHARE = 0.4  # of a track's time
_MAX_PIECES = 2000  # the tree needs the square of their number in memory, so a longer recording gives an even sample
_MAX_GROUPS = 300
_BRIDGED_SECONDS = 0.6


def has_words(track: Track, words: Talk) -> bool:
    return words.seconds_in(*track.span) >= _MIN_WORDS_SHARE * len(track.frames) * FRAME_SECONDS


def find_speakers(tracks: list[Track], fewest: int, most: float) -> Groups:
    """A voice is never divided only to make up the number: `fewest` counts people who may have said next to nothing."""
    tracks = [track for track in tracks if track.alone_seconds] or tracks
    kept_share = min(_MAX_PIECES / sum(len(track.vectors) for track in tracks), 1)
    n_kept = round(kept_share * len(tracks))
    groups = _first_groups(Groups.of_pieces([tracks[index * len(tracks) // n_kept] for index in range(n_kept)]))
    is_call = is_telephone(tracks)
    while len(groups) > 1 and (pair := _pair_to_merge(groups, fewest, most, is_call, kept_share)):
        labels = np.arange(len(groups))
        labels[pair[0]] = pair[1]
        groups = groups.merged(labels)
    return groups


def _first_groups(pieces: Groups) -> Groups:
    from scipy.cluster.hierarchy import fcluster, linkage  # takes a third of a second

    if len(pieces) == 1:
        return pieces
    tree = linkage(pieces.sums, "average", "cosine")
    labels = fcluster(tree, 1 - _SAME_FIRST_GROUP, "distance")
    if labels.max() > _MAX_GROUPS:
        labels = fcluster(tree, _MAX_GROUPS, "maxclust")
    return pieces.merged(labels + labels.max() * pieces.channels)  # a label of its own on each channel


def _pair_to_merge(
    groups: Groups, fewest: int, most: float, is_call: bool, kept_share: float
) -> tuple[int, int] | None:
    likeness = groups.likeness(groups)
    np.fill_diagonal(likeness, -np.inf)
    if likeness.max() > _SURELY_THE_SAME:
        return _highest(likeness)

    has_enough = len(groups) > fewest
    channel_seconds = (groups.channels[:, None] == groups.channels) @ groups.seconds
    is_stray = groups.seconds < np.minimum(_STRAY_SHARE * channel_seconds, kept_share * _MAX_STRAY_SECONDS)
    if has_enough and is_stray.any():
        shortest = int(np.where(is_stray, groups.seconds, np.inf).argmin())
        return shortest, int(likeness[shortest].argmax())

    chance = _CHANCE
    if is_call:
        chance = _CHANCE_IN_A_CALL if has_enough else _CHANCE_IF_TOLD
    within_chance = likeness - (1 - chance / np.sqrt(groups.seconds))[:, None]
    if within_chance.max() > 0 or len(groups) > most:
        return _highest(within_chance)

    limit = _SAME_CALLER if is_call and len(groups) == 2 else _SAME_SPEAKER
    return _highest(likeness) if has_enough and likeness.max() > limit else None


def _highest(values: np.ndarray) -> tuple[int, int]:
    return divmod(int(values.argmax()), len(values))


def find_turns(tracks: list[Track], speakers: Groups, words: Talk) -> list[Turn]:
    """A turn's speaker is its row in `speakers`."""
    chunks = groupby(tracks, key=lambda track: track.start_seconds)
    turns = [turn for _, own in chunks for turn in _turns_in_chunk(list(own), speakers, words)]
    return joined_turns(turns, _BRIDGED_SECONDS)


def _turns_in_chunk(tracks: list[Track], speakers: Groups, words: Talk) -> Iterator[Turn]:
    """Likeness is interpolated between pieces, so a change falls inside the piece that holds both voices."""
    talks = np.zeros((CHUNK_FRAMES, len(speakers)), np.bool_)
    for track in sorted(tracks, key=lambda track: -track.alone_seconds):
        by_piece = speakers.likeness(Groups.of_pieces([track]))
        if by_piece.max() < _SOUNDS_LIKE_A_SPEAKER and not has_words(track, words):
            continue
        by_frame = np.stack([np.interp(track.frames, track.piece_frames, own) for own in by_piece], axis=1)
        by_frame[talks[track.frames]] = -np.inf  # nobody talks over themselves
        talks[track.frames, by_frame.argmax(axis=1)] = True
    start_seconds = tracks[0].start_seconds
    for speaker, own in enumerate(talks.T):
        for span in runs(own):
            start, end = (round(start_seconds + frame * FRAME_SECONDS, 3) for frame in span)
            yield Turn(start, end, str(speaker))
