"""What every format does to segments before it writes them: names, and the offset."""

from dataclasses import replace
from functools import partial

from whisper_spec.errors import OptionError, warn
from whisper_spec.options import CUE_FORMATS, CUE_OPTIONS, DecodeOptions, ModelOptions, SubtitleOptions
from whisper_spec.transcript.boundaries import one_line
from whisper_spec.transcript.corrections import retimed, spelled, timed_words
from whisper_spec.transcript.segments import Segment, Turn
from whisper_spec.transcript.speakers import renamed, renamed_turns, who


def check_speakers_are_known(
    layout: SubtitleOptions,
    formats: list[str],
    model_options: ModelOptions,
    options: DecodeOptions,
    script_has_speakers: bool = False,
) -> None:
    """Refuses names and formats that would have no speakers, before any transcribing."""
    if model_options.speaker_model and not options.diarize:
        raise OptionError("--speaker-model is for telling voices apart. Add --diarize.")
    if layout.channel_names and not options.split_channels:
        raise OptionError("--channel-names needs separate channels. Add --split-channels, or use --speaker-names.")
    if options.labels_speakers or options.split_channels or script_has_speakers:
        return
    if layout.speaker_names or "rttm" in formats:
        subject = "--speaker-names" if layout.speaker_names else "The format rttm"
        raise OptionError(f"{subject} needs speakers. Add --diarize, --speaker-turns or --split-channels.")


def warn_of_unused_layout(layout: SubtitleOptions, formats: list[str]) -> None:
    unused: list[str] = []
    if not set(formats) & set(CUE_FORMATS):
        unused += CUE_OPTIONS
    if not any(map(layout.has_paragraphs, formats)):
        unused += ["paragraphs", "paragraph_pause", "time_marks"]
    for name in unused:
        if getattr(layout, name) != getattr(SubtitleOptions, name):
            users = "srt and vtt" if name in CUE_OPTIONS else "md, html, and txt in paragraphs"
            flag = "no-speaker-labels" if name == "speaker_labels" else name.replace("_", "-")
            warn(f"--{flag} has no effect on {' or '.join(formats)}. It is for {users}.")


def laid_out(
    segments: list[Segment], layout: SubtitleOptions, output_format: str, audio_name: str = ""
) -> list[Segment]:
    if layout.channel_names:
        segments = _with_channel_names(segments, layout, output_format)
    if layout.speaker_names:
        segments = _with_speaker_names(segments, layout, f"{audio_name}.{output_format}".lstrip("."))
    if layout.offset_seconds:
        kept = _after(segments, -layout.offset_seconds)
        if kept != segments:
            seconds = -layout.offset_seconds
            warn(
                f"The offset cuts off the first {seconds:g} s, so the {output_format} file leaves out the speech there."
            )
        segments = [_shifted(segment, layout.offset_seconds) for segment in kept]
    return segments


def laid_out_turns(turns: list[Turn], segments: list[Segment], layout: SubtitleOptions) -> list[Turn]:
    """`segments` are not yet laid out."""
    offset_seconds = layout.offset_seconds
    names, _ = _new_names(_speakers_in_order(segments), layout.names_by_first_turn)
    return [
        replace(turn, start=_moved(turn.start, offset_seconds), end=_moved(turn.end, offset_seconds))
        for turn in renamed_turns(turns, names)
        if turn.end + offset_seconds >= 0
    ]


def label(segment: Segment) -> str:
    """Who speaks, as it is written before the text. Empty if that is not known."""
    if segment.speaker_name:
        return f"{segment.speaker_name}:"
    return "" if segment.channel is None else f"[channel {segment.channel}]"


def text_line(segment: Segment) -> str:
    return one_line(f"{label(segment)} {segment.text}")


def _new_names(speakers: list[str], entries: list[str]) -> tuple[dict[str, str], list[str]]:
    """An entry such as `Speaker 3=Cleo` or `3=Cleo` renames that speaker, and the other entries name the rest in order.
    Also returns the entries that fit nobody."""
    numbered = {speaker.rpartition(" ")[2].casefold(): speaker for speaker in speakers if speaker[-1].isdigit()}
    known = numbered | {_name_key(speaker): speaker for speaker in speakers}
    renamed_to: dict[str, str] = {}
    in_order, unused = [], []
    for entry in entries:
        old, equals, new = entry.partition("=")
        if equals and _name_key(old) in known:
            renamed_to[known[_name_key(old)]] = new.strip()
        elif equals and old[:1].isalnum():
            unused.append(entry)
        else:
            in_order.append(entry)
    others = [speaker for speaker in speakers if speaker not in renamed_to]
    names = dict(zip(others, in_order, strict=False)) | renamed_to
    unused += filter(None, in_order[len(others) :])
    return {speaker: name for speaker, name in names.items() if name}, unused


def _name_key(name: str) -> str:
    return "".join(name.casefold().split())


def _with_channel_names(segments: list[Segment], layout: SubtitleOptions, output_format: str) -> list[Segment]:
    n_channels = max((segment.channel + 1 for segment in segments if segment.channel is not None), default=0)
    names, unused = _new_names([f"channel {number}" for number in range(n_channels)], layout.names_by_channel)
    if segments and not n_channels:
        warn(f"--channel-names has no effect on the {output_format} file: the transcript has no channels.")
    elif segments and (renamings := [entry for entry in unused if "=" in entry]):
        warn(f"No text is on such a channel, so the {output_format} file does not use {', '.join(renamings)}.")
    return [_named(segment, names.get(f"channel {segment.channel}")) for segment in segments]


def _named(segment: Segment, name: str | None) -> Segment:
    return replace(renamed(segment, {str(segment.speaker): name}), speaker=name) if name else segment


def _speakers_in_order(segments: list[Segment]) -> list[str]:
    return list(dict.fromkeys(who(segment) for segment in segments if who(segment) and segment.text.strip()))


def _with_speaker_names(segments: list[Segment], layout: SubtitleOptions, output_name: str) -> list[Segment]:
    speakers = _speakers_in_order(segments)
    names, unused = _new_names(speakers, layout.names_by_first_turn)
    if segments and unused:
        counted = f"{len(speakers) or 'no'} speaker{'' if len(speakers) == 1 else 's'}"
        warn(f"The transcript has {counted}, so {output_name} does not name {', '.join(unused)}.")
    return [replace(renamed(segment, names), speaker=names.get(who(segment), segment.speaker)) for segment in segments]


def _after(segments: list[Segment], seconds: float) -> list[Segment]:
    """Without the words that have ended by then."""
    kept = []
    for segment in segments:
        if segment.start >= seconds:
            kept.append(segment)
            continue
        words = timed_words(segment)
        later = [word for word in words if word.end > seconds]
        if len(later) == len(words):
            kept.append(segment)
        elif later:
            timed = later if segment.words else []
            kept.append(replace(segment, start=later[0].start, text=spelled(later), words=timed))
    return kept


def _moved(seconds: float, offset_seconds: float) -> float:
    return max(round(seconds + offset_seconds, 3), 0.0)


def _shifted(segment: Segment, offset_seconds: float) -> Segment:
    seek = max(segment.seek + round(100 * offset_seconds), 0)
    return replace(retimed(segment, partial(_moved, offset_seconds=offset_seconds)), seek=seek)
