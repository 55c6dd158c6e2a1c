"""A transcript as one page, to read and to check against the sound."""

from importlib.resources import files

from whisper_spec.options import SubtitleOptions
from whisper_spec.times import player_clock
from whisper_spec.transcript.paragraphs import make_paragraphs
from whisper_spec.transcript.segments import Writable

DOUBTFUL_PROBABILITY = 0.7  # see docs/performance.md


def review_page(transcript: Writable, layout: SubtitleOptions) -> str:
    import jinja2  # every command imports the formats, and few need this

    source = files(__package__).joinpath("review_page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    paragraphs = list(make_paragraphs(transcript.segments, layout.paragraph_pause))
    labels = dict.fromkeys(paragraph.label for paragraph in paragraphs)
    page = template.render(
        audio_name=transcript.audio_name,
        language=transcript.language,
        paragraphs=paragraphs,
        speaker_numbers={label: number for number, label in enumerate(labels)},
        offset_seconds=layout.offset_seconds,
        doubtful_probability=DOUBTFUL_PROBABILITY,
        clock=player_clock,
    )
    return page.replace("\0", " ") + "\n"
