"""The answer to `describe`."""

from wyoming.event import Event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info

import whisper_spec
from whisper_spec.server.service import Service

# Home Assistant offers a service only for the languages that it lists, and knows these by other codes.
_OTHER_CODES = {"no": "nb", "jw": "jv", "tl": "fil"}


def info_event(service: Service) -> Event:
    languages = list(service.engine.models.family.languages)
    languages += [other for code, other in _OTHER_CODES.items() if code in languages]
    name = service.model_names.own
    model = AsrModel(
        name=name,
        attribution=Attribution(name=name, url=""),
        installed=True,
        description=name,
        version=None,
        languages=languages,
    )
    program = AsrProgram(
        name="whisper-spec",
        attribution=Attribution(name="whisper-spec", url=""),
        installed=True,
        description="Whisper with speculative decoding",
        version=whisper_spec.__version__,
        models=[model],
        supports_transcript_streaming=True,
    )
    return Info(asr=[program]).event()
