"""From a recording's tracks to its speakers, and their turns.

A piece is 2 s of one track, and has a vector. Pieces are clustered into groups, each with its mean as its centre.
The groups that are long and distinct enough are the speakers. Every frame then goes to the nearest centre."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from whisper_spec.audio.features import Samples
from whisper_spec.audio.speech import runs
from whisper_spec.diarization.models import CHUNK_FRAMES, unit_length
from whisper_spec.diarization.tracks import FRAME_SECONDS, Track
from whisper_spec.transcript.segments import Turn
from whisper_spec.transcript.speakers import joined_turns

# Similarities are cosines.
_SAME_GROUP = 0.4  # between two groups' pieces, on average
_SAME_SPEAKER = 0.65  # between two groups' centres
_UNLIKE_ANYONE = 0.35  # a brief group is mostly a mix of voices, unless its centre is this far from theirs
_BRIEF_SECONDS = 4.1  # two pieces
_STRAY_SHARE = 0.01  # of the speech: in a long recording, coughs and laughs make small groups of their own
_MAX_STRAY_SECONDS = 10.0
_MIN_PIECE_SECONDS = 0.85  # a shorter piece is given to a speaker, but does not define one
_MAX_PIECES = 2000  # the tree needs the square of their number in memory, so a longer recording gives an even sample
_MAX_GROUPS = 300
_BRIDGED_SECONDS = 0.6


def find_turns(tracks: list[Track], fewest: int, most: float) -> list[Turn]:
    """The speakers are numbered, the most talkative first."""
    if not tracks:
        return []
    vectors = np.concatenate([track.vectors for track in tracks])
    seconds = np.concatenate([np.full(len(track.vectors), track.alone_seconds) for track in tracks])
    chosen = np.flatnonzero(seconds >= _MIN_PIECE_SECONDS)
    if len(chosen) < fewest:
        chosen = np.arange(len(vectors))
    step = max(len(chosen) / _MAX_PIECES, 1)
    chosen = chosen[(np.arange(min(len(chosen), _MAX_PIECES)) * step).astype(int)]
    centres = _Pieces(vectors[chosen], step * seconds[chosen]).speakers(fewest, most)

    chunks = groupby(tracks, key=lambda track: track.start_seconds)
    turns = [turn for _, own in chunks for turn in _turns_in_chunk(list(own), centres)]
    return joined_turns(turns, _BRIDGED_SECONDS)


class _Pieces:
    def __init__(self, vectors: Samples, seconds: np.ndarray) -> None:
        self._vectors = vectors
        self._seconds = seconds + FRAME_SECONDS
        self._stray_seconds = min(_STRAY_SHARE * self._seconds.sum(), _MAX_STRAY_SECONDS)

    def speakers(self, fewest: int, most: float) -> Samples:
        """Returns their centres: (speakers, width)."""
        from scipy.cluster.hierarchy import fcluster, linkage  # takes a third of a second

        if len(self._vectors) == 1:
            return self._vectors
        tree = linkage(self._vectors, "average", "cosine")
        centres = self._distinct(fcluster(tree, 1 - _SAME_GROUP, "distance"))
        if len(centres) > most:
            # Ward's rule merges a small group sooner than two large ones.
            labels = fcluster(linkage(self._vectors, "ward"), most, "maxclust")
            return np.stack([centre for centre, _ in self._groups(labels)])
        # With too few speakers, the tree is cut lower until enough groups are more than stray sounds.
        for n_groups in range(fewest, _MAX_GROUPS):
            if len(centres) >= fewest:
                break
            groups = self._groups(fcluster(tree, n_groups, "maxclust"))
            centres = [centre for centre, seconds in groups if seconds >= self._stray_seconds][:fewest] or centres
        return np.stack(centres)

    def _groups(self, labels: np.ndarray) -> list[tuple[Samples, float]]:
        """Each one's centre and seconds, the longest first."""
        members = [labels == label for label in np.unique(labels)]
        groups = [(unit_length(self._seconds[own] @ self._vectors[own]), self._seconds[own].sum()) for own in members]
        return sorted(groups, key=lambda group: -group[1])

    def _distinct(self, labels: np.ndarray) -> list[Samples]:
        (longest, _), *others = self._groups(labels)
        centres = [longest]
        for centre, seconds in others:
            limit = _SAME_SPEAKER if seconds > _BRIEF_SECONDS else _UNLIKE_ANYONE
            if seconds >= self._stray_seconds and max(centre @ known for known in centres) < limit:
                centres.append(centre)
        return centres


def _turns_in_chunk(tracks: list[Track], centres: Samples) -> Iterator[Turn]:
    """Similarities are interpolated between pieces, so a change falls inside the piece that holds both voices."""
    talks = np.zeros((CHUNK_FRAMES, len(centres)), np.bool_)
    for track in sorted(tracks, key=lambda track: -(track.vectors @ centres.T).max()):
        by_speaker = centres @ track.vectors.T
        similarities = np.stack([np.interp(track.frames, track.piece_frames, own) for own in by_speaker], axis=1)
        similarities[talks[track.frames]] = -1  # nobody talks over themselves
        talks[track.frames, similarities.argmax(axis=1)] = True
    start_seconds = tracks[0].start_seconds
    for speaker, own in enumerate(talks.T):
        for span in runs(own):
            start, end = (round(start_seconds + frame * FRAME_SECONDS, 3) for frame in span)
            yield Turn(start, end, str(speaker))
