"""Checks on Whisper's output. To add one, subclass `safeguard.Safeguard` in a file of its own, and list it here.

`python -m apps.safeguard_benchmark` measures each of them. One that helps on no input does not belong."""

from whisper_spec.families.whisper.safeguards.early_stop import EarlyStop
from whisper_spec.families.whisper.safeguards.false_silence import FalseSilence
from whisper_spec.families.whisper.safeguards.forced_ending import ForcedEnding
from whisper_spec.families.whisper.safeguards.hallucination import Hallucination
from whisper_spec.families.whisper.safeguards.misleading_prompt import MisleadingPrompt
from whisper_spec.families.whisper.safeguards.music import Music
from whisper_spec.families.whisper.safeguards.overflow import Overflow
from whisper_spec.families.whisper.safeguards.repetition import Repetition
from whisper_spec.families.whisper.safeguards.retakes import Retakes
from whisper_spec.families.whisper.safeguards.safeguard import Safeguard
from whisper_spec.families.whisper.safeguards.silence import Silence
from whisper_spec.families.whisper.safeguards.skipped_speech import SkippedSpeech
from whisper_spec.families.whisper.safeguards.skipped_utterance import SkippedUtterance
from whisper_spec.families.whisper.safeguards.times_in_pauses import TimesInPauses
from whisper_spec.families.whisper.safeguards.token_limit import TokenLimit
from whisper_spec.families.whisper.safeguards.unusable_times import UnusableTimes

# They run in this order. The first rejection counts, and each repair sees those before it.
SAFEGUARDS: list[type[Safeguard]] = [
    EarlyStop,
    MisleadingPrompt,
    Overflow,
    FalseSilence,
    Silence,
    Music,
    TokenLimit,
    Repetition,
    UnusableTimes,
    TimesInPauses,
    ForcedEnding,
    SkippedSpeech,
    Retakes,
    SkippedUtterance,
    Hallucination,
]
