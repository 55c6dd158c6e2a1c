"""What a draft or a script would take from a file."""

from whisper_spec.transcript.spoken_lines import joined_lines, read_spoken_lines


def read_spoken_text(path, between_lines=" "):
    return joined_lines(read_spoken_lines(path), between_lines)
