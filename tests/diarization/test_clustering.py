"""Grouping and naming voices, on vectors that are made up."""

import numpy as np
import pytest

from whisper_spec import WhisperSpecError, WhisperSpecWarning
from whisper_spec.audio.channels import NO_CHANNEL
from whisper_spec.diarization.clustering import find_speakers
from whisper_spec.diarization.models import unit_length
from whisper_spec.diarization.tracks import Track
from whisper_spec.diarization.voices import Voice, check_voices, known_names

ADA, BEN, CLEO = np.eye(3, 192)


def like(voice, other, likeness):
    return likeness * voice + np.sqrt(1 - likeness**2) * other


def tracks_of(voice, n_pieces, seed, channel=NO_CHANNEL, is_narrow=False):
    """Pieces of 2 s, with as much chance in them as real ones have."""
    chance = np.random.default_rng(seed).normal(0, np.sqrt(0.6 / 192), (n_pieces, 192))
    frames = np.arange(119)
    return [Track(0, channel, frames, frames[:1], unit_length(voice + own)[None], 2.0, is_narrow) for own in chance]


@pytest.mark.parametrize(
    ("likeness", "sound", "fewest", "n_found"),
    [
        (0.3, {}, 1, 2),
        (0.75, {}, 1, 1),
        (0.75, {}, 2, 2),
        (0.75, {"is_narrow": True}, 1, 2),
        (1.0, {"is_narrow": True}, 3, 1),  # one voice is not divided to make up the number
    ],
)
def test_how_alike_two_speakers_may_be(likeness, sound, fewest, n_found):
    tracks = tracks_of(ADA, 20, 0, **sound) + tracks_of(like(ADA, BEN, likeness), 20, 1, **sound)
    assert len(find_speakers(tracks, fewest, np.inf)) == n_found


def test_a_channel_parts_like_voices_and_keeps_someone_who_says_little():
    tracks = tracks_of(ADA, 400, 0, channel=0) + tracks_of(like(ADA, BEN, 0.6), 2, 1, channel=1)
    assert len(find_speakers(tracks, 1, np.inf)) == 2
    assert len(find_speakers([track._replace(channel=NO_CHANNEL) for track in tracks], 1, np.inf)) == 1


def test_two_people_on_one_channel_stay_two_and_a_limit_merges_the_likest():
    tracks = (
        tracks_of(ADA, 9, 0, channel=0) + tracks_of(like(ADA, BEN, 0.4), 9, 1, channel=0) + tracks_of(CLEO, 4, 2, 1)
    )
    assert sorted(find_speakers(tracks, 1, np.inf).seconds) == [8, 18, 18]
    assert sorted(find_speakers(tracks, 1, 2).seconds) == [8, 36]


def names_given(voices, tracks):
    return sorted(known_names(find_speakers(tracks, 1, np.inf), tracks, voices).values())


def test_a_name_is_given_once_and_never_in_doubt():
    tracks = tracks_of(ADA, 9, 0) + tracks_of(BEN, 9, 1)
    ada = Voice("Ada", ADA, False)
    assert names_given([ada, Voice("Ada", CLEO, False), Voice("Cleo", CLEO, False)], tracks) == ["Ada"]
    assert names_given([ada, Voice("Twin", like(ADA, CLEO, 0.97), False)], tracks) == []
    assert names_given([Voice("Both", like(ADA, BEN, 0.72), False)], tracks) == []


def test_on_the_telephone_a_name_takes_more_likeness():
    stranger = like(ADA, BEN, 0.73)
    assert names_given([Voice("Ada", ADA, True)], tracks_of(stranger, 9, 0, is_narrow=True)) == []
    assert names_given([Voice("Ada", ADA, False)], tracks_of(stranger, 9, 0)) == ["Ada"]


def test_a_minute_of_one_voice_is_found_in_ten_hours_of_another():
    assert len(find_speakers(tracks_of(ADA, 18_000, 0) + tracks_of(BEN, 30, 1), 1, np.inf)) == 2


def test_speech_that_is_all_overlapped_has_a_voice():
    tracks = [
        tracks_of(voice, 1, 0)[0]._replace(vectors=voice[None], alone_seconds=0)
        for voice in (ADA, like(ADA, BEN, -0.5))
    ]
    assert np.isfinite(find_speakers(tracks, 1, 1).voices).all()


def test_samples_that_contradict_their_names_are_told():
    with pytest.raises(WhisperSpecError, match="different people"):
        check_voices([Voice("agents", ADA, False), Voice("agents", BEN, False)])
    with pytest.warns(WhisperSpecWarning, match="sound the same"):
        check_voices([Voice("Ada", ADA, False), Voice("Ada (2)", ADA, False)])
