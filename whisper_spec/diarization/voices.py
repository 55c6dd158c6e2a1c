"""Naming speakers from a folder of known voices. Their vectors are held only in memory."""

import re
import unicodedata
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whisper_spec.audio.channels import located_downmix
from whisper_spec.audio.media_types import is_media
from whisper_spec.audio.source import open_audio
from whisper_spec.diarization.clustering import find_speakers
from whisper_spec.diarization.groups import Groups
from whisper_spec.diarization.models import SpeakerModels
from whisper_spec.diarization.tracks import Track, TrackFinder, is_telephone
from whisper_spec.errors import AudioError, OptionError, warn
from whisper_spec.options import StrPath

# The likeness that gives a name, by whether the sample and the recording are telephone sound. A telephone makes a voice
# less like its own full sound, and more like other voices on a telephone.
_SAME_PERSON = {(False, False): 0.65, (False, True): 0.56, (True, False): 0.56, (True, True): 0.8}
_MIN_LEAD = 0.1  # over any other name, and any other speaker
_ANOTHER_PERSON = 0.3
_MIN_SECONDS = 1.5
_MIN_SHARE = 0.7  # of a sample's speech, that must be one person's


class Voice(NamedTuple):
    name: str
    vector: np.ndarray
    is_telephone: bool


def voice_files(folder: StrPath) -> dict[Path, str]:
    """Each sample with its person's name: `Ada.wav`, or any recording in `Ada/`."""
    folder = Path(folder).expanduser()
    names = {}
    for path in sorted([*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]):
        if is_media(path) and path.is_file():
            name = path.stem if path.parent == folder else path.parent.name
            names[path] = unicodedata.normalize("NFC", name).strip()
            if re.fullmatch(r"(Speaker \d+)?", names[path]):
                raise OptionError(f"{path} would be mistaken for a speaker with no name. Name it after the person.")
    if not names:
        raise OptionError(f"{folder} is no folder of recordings. Give --voices one that holds files such as Ada.wav.")
    return names


def read_voice(path: Path, name: str, models: SpeakerModels) -> Voice:
    finder = TrackFinder(models)
    with open_audio(path) as reader:
        for sound in located_downmix(reader.blocks()):
            finder.feed(sound, finder.next_sample)
    finder.finish()
    speakers = find_speakers(finder.tracks, 1, np.inf) if finder.tracks else None
    if not speakers or speakers.seconds.max() < _MIN_SECONDS:
        raise AudioError(f"{path} has too little speech to know a voice by. Give 5 to 30 s of {name} alone.")
    if speakers.seconds.max() < _MIN_SHARE * speakers.seconds.sum():
        raise AudioError(f"{path} seems to hold several people. Give 5 to 30 s of {name} alone.")
    return Voice(name, speakers.voices[speakers.seconds.argmax()], is_telephone(finder.tracks))


def check_voices(voices: list[Voice]) -> None:
    for first, second in combinations(voices, 2):
        likeness = first.vector @ second.vector
        if first.name == second.name and likeness < _ANOTHER_PERSON:
            raise AudioError(f"The samples of {first.name} seem to be of different people. Give each a file or folder.")
        if first.name != second.name and likeness > 1 - _MIN_LEAD:
            warn(f"{first.name} and {second.name} sound the same, so neither is named. Put one person in one folder.")


def known_names(speakers: Groups, tracks: list[Track], voices: list[Voice]) -> dict[str, str]:
    """By row of `speakers`. A name goes to one speaker at most, and to none where there is doubt."""
    is_call = is_telephone(tracks)
    names = list(dict.fromkeys(voice.name for voice in voices))
    margins = np.full((len(speakers), len(names)), -np.inf)
    for voice in voices:
        own = margins[:, names.index(voice.name)]
        np.maximum(own, speakers.voices @ voice.vector - _SAME_PERSON[voice.is_telephone, is_call], out=own)

    found = {}
    for column, name in enumerate(names):
        row = margins[:, column].argmax()
        rivals = [*np.delete(margins[row], column), *np.delete(margins[:, column], row)]
        if margins[row, column] > max(max(rivals, default=-np.inf) + _MIN_LEAD, 0):
            found[str(row)] = name
    return found
