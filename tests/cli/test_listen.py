"""`whisper-spec listen`, with the real tiny model. Only the microphone is made up."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import srt
import webvtt

from tests.support.jobs import PROGRAM
from tests.support.media import likeness, write_media
from tests.support.speech import RATE, SAMPLES, sample, silence, words
from whisper_spec import LiveUpdate
from whisper_spec.audio.backlog import Backlog
from whisper_spec.audio.channels import downmix_live
from whisper_spec.audio.pipe import PipeReader
from whisper_spec.cli import live_loop
from whisper_spec.cli.live_output import partial_text

LISTEN = [
    "listen",
    "--model",
    "tiny",
    "--padding",
    "table",
    "--draft",
    "none",
    "--language",
    "en",
    "--device",
    "cpu",
    "--threads",
    "1",
]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and pseudo-terminals")


def pcm(*parts, rate=RATE):
    sound = np.concatenate(parts)
    stretched = np.interp(np.arange(0, len(sound), RATE / rate), np.arange(len(sound)), sound)
    return (stretched * 32767).astype("<i2")


def streamed_wav(samples, rate):
    """Its header has no sizes, as FFmpeg's has none in a pipe."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="WAV")
    data = file.getvalue()
    return data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]


def offline(tiny, samples, rate=RATE):
    return tiny.transcribe(samples, sample_rate=rate, language="en", pause=0.5, padding="table").text


@pytest.fixture
def listen(cli, monkeypatch, tmp_path):
    """Runs it in this process, with these bytes as standard input."""

    def run(data, *arguments):
        (tmp_path / "stdin").write_bytes(data)
        with (tmp_path / "stdin").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            return cli(*LISTEN, *arguments)

    return run


@pytest.fixture
def start():
    """Runs it in a process of its own, and returns once it listens."""
    with ExitStack() as stack:

        def run(*arguments, program=PROGRAM, stdout=subprocess.PIPE, **keywords):
            pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen([*program, *LISTEN, *arguments], **pipes, **keywords))
            stack.callback(process.kill)
            assert b"Listening to standard input" in process.stderr.readline()
            return process

        yield run


def send(process, data):
    process.stdin.write(data)
    process.stdin.flush()


def test_raw_pcm_gives_the_offline_text_through_a_small_read_ahead(listen, tiny, monkeypatch):
    monkeypatch.setattr(live_loop, "_PIPE_AHEAD_SECONDS", 3)
    samples = pcm(sample("hello.wav"), silence(1), sample("yes.wav"), rate=22050)
    status, out, err = listen(samples.tobytes(), "--rate", 22050)
    assert (status, " ".join(out.splitlines())) == (0, offline(tiny, samples, 22050))
    assert len(out.splitlines()) >= 2 and err == "Listening to standard input. Ctrl-C stops.\n"


def test_a_streamed_wav_gives_the_offline_text_as_json(listen, tiny):
    samples = pcm(sample("hello.wav"), silence(1), sample("yes.wav"), rate=44100)
    stereo = np.stack([samples, samples], axis=1)
    status, out, _ = listen(streamed_wav(stereo, 44100), "-", "-f", "json", "--word-timestamps")
    updates = [json.loads(line) for line in out.splitlines()]
    assert (status, "".join(update["text"] for update in updates)) == (0, offline(tiny, stereo, 44100))
    assert all(update["final"] and update["words"] for update in updates)


@posix_only
def test_a_final_comes_while_input_is_open_and_ctrl_c_finishes_the_utterance(start):
    # A session that falls behind skips its partials, so here its work takes no time, however busy the machine is.
    stopped_clock = "from whisper_spec.pipeline import live_session; live_session.perf_counter = lambda: 0.0"
    program = [sys.executable, "-c", f"{stopped_clock}; from whisper_spec.cli.main import main; main()"]
    process = start("-f", "json", "--partials", program=program)
    send(process, streamed_wav(pcm(sample("yes.wav"), silence(2)), RATE))
    updates = map(json.loads, process.stdout)
    assert words(next(update for update in updates if update["final"])["text"]) == ["yes"]

    send(process, pcm(sample("weather.flac")[: 2 * RATE]).tobytes())
    assert not next(updates)["final"]
    process.send_signal(signal.SIGINT)
    assert list(updates)[-1]["final"]
    assert (process.wait(), process.stderr.read()) == (0, b"")


@posix_only
def test_a_second_ctrl_c_is_left_to_kill():
    before = signal.getsignal(signal.SIGINT)
    with live_loop._stop_signals() as stops:
        signal.raise_signal(signal.SIGINT)
        assert stops and signal.getsignal(signal.SIGINT) is signal.SIG_DFL
    assert signal.getsignal(signal.SIGINT) is before


def test_a_closed_pipe_ends_it_quietly(start):
    process = start("--rate", str(RATE))
    process.stdout.close()
    send(process, pcm(sample("yes.wav"), silence(1)).tobytes())
    assert (process.wait(), process.stderr.read()) == (1, b"")


@posix_only
def test_a_terminal_shows_a_dimmed_partial_within_its_line_and_then_the_final(start):
    screen, terminal = os.openpty()
    process = start("--rate", str(RATE), stdout=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "16"})
    os.close(terminal)
    send(process, pcm(sample("weather.flac")[: 2 * RATE]).tobytes())
    shown = b""
    while "…".encode() not in shown:
        shown += os.read(screen, 4096)
    process.stdin.close()
    with suppress(OSError):  # how Linux says that the other end has closed
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)

    *partials, final = filter(None, shown.decode().split("\r\x1b[2K"))
    assert process.wait() == 0 and "\x1b[2m" in partials[0]
    assert all(len(re.sub(r"\x1b\[\dm", "", partial)) < 16 for partial in partials)
    assert len(final) > 16 and final.endswith("\r\n") and "\x1b" not in final


def test_a_partial_is_plain_text_that_fits_and_is_dim_only_at_its_end():
    text = partial_text(LiveUpdate(False, " [red]a\x1b[2J\nb :x: end", 0, 1, 19), 80)
    assert text.plain == "[red]a [2J b :x: end" and [text.plain[span.start :] for span in text.spans] == ["nd"]
    assert partial_text(LiveUpdate(False, "今日は晴れです", 0, 1, 0), 8).plain == "…れです"


def test_appending_keeps_subtitles_valid_and_their_numbers_and_times_go_on(listen, tmp_path):
    (tmp_path / "a.srt").write_bytes(b"7\r\n00:01:00,000 --> 00:01:02,500\r\nBefore")
    (tmp_path / "a.txt").write_text("Before")
    appends = [f"--append={tmp_path / name}" for name in ("a.srt", "a.vtt", "a.txt")]
    for _ in range(2):
        assert listen(pcm(sample("yes.wav")).tobytes(), "--rate", RATE, *appends)[0] == 0

    cues = list(srt.parse((tmp_path / "a.srt").read_text()))
    assert [(cue.index, words(cue.content)) for cue in cues] == [(7, ["before"]), (8, ["yes"]), (9, ["yes"])]
    assert cues[0].end <= cues[1].start < cues[1].end <= cues[2].start < cues[2].end
    assert b"\n" not in (tmp_path / "a.srt").read_bytes().replace(b"\r\n", b"")
    first, second = webvtt.read(tmp_path / "a.vtt")
    assert first.end <= second.start and (tmp_path / "a.vtt").read_text().count("WEBVTT") == 1
    assert list(map(words, (tmp_path / "a.txt").read_text().splitlines())) == [["before"], ["yes"], ["yes"]]


@pytest.mark.parametrize(
    ("data", "arguments", "status", "message"),
    [
        ("pcm", [], 1, "Raw PCM has no header, so give its --rate"),
        ("stereo pcm", [], 1, "Raw PCM has no header, so give its --rate"),
        ("wav", ["--rate", RATE], 1, "Leave out --rate"),
        ("nothing", [], 1, "ended with no sound"),
        ("wav", ["talk.wav"], 2, "takes no file"),
        ("wav", ["-", "--mic", "1"], 2, "not both"),
        ("wav", ["--channels", 2], 2, "Give its --rate too"),
        ("wav", ["--partials"], 2, "add -f json"),
        ("wav", ["--append", "notes.json"], 2, "txt, srt, vtt"),
        ("wav", ["--append", "notes.srt"], 1, "not a SubRip file"),
        ("wav", ["--append", "notes.vtt"], 1, "not a WebVTT file"),
    ],
)
def test_bad_input_gets_one_line(listen, data, arguments, status, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("notes.srt", "notes.vtt"):
        (tmp_path / name).write_text("Notes")
    inputs = {"pcm": pcm(sample("hello.wav")).tobytes(), "wav": (SAMPLES / "yes.wav").read_bytes(), "nothing": b""}
    inputs["stereo pcm"] = pcm(sample("hello.wav"), rate=48000).repeat(2).tobytes()  # FFmpeg sees a format in it
    result, out, err = listen(inputs[data], *arguments)
    assert (result, out) == (status, "") and message in err.splitlines()[-1] and err.count("error") == 1


@pytest.mark.parametrize(
    ("container", "codec"), [("wav", "pcm_s16le"), ("ogg", "libopus"), ("mp3", "libmp3lame"), ("flac", "flac")]
)
def test_a_container_gives_its_sound_before_the_pipe_closes(container, codec):
    speech = sample("hello.wav")
    data = write_media(io.BytesIO(), [[(0, speech)]], codec, container=container).getvalue()
    output, input_ = os.pipe()
    writer = threading.Thread(target=os.write, args=(input_, data[: len(data) * 2 // 3]))
    writer.start()
    heard = np.zeros(0)
    for block in PipeReader(output, None, 1).blocks():
        heard = np.concatenate([heard, block[0]])
        if len(heard) > 2 * RATE:
            break
    assert len(heard) > 2 * RATE and likeness(heard, speech) > 0.9
    os.close(input_)
    while os.read(output, 2**16):
        pass
    writer.join()
    os.close(output)


def piped_samples(data, folder):
    (folder / "stdin").write_bytes(data)
    with (folder / "stdin").open() as stdin:
        return np.concatenate(list(PipeReader(stdin.fileno(), None, 1).blocks()), axis=1)[0]


def test_a_wav_is_read_past_the_length_in_its_header_but_its_tags_are_not_sound(tmp_path):
    samples = pcm(sample("hello.wav"))
    file = io.BytesIO()
    soundfile.write(file, samples[:RATE], RATE, format="WAV")
    first_second = file.getvalue()
    assert np.array_equal(piped_samples(first_second + samples[RATE:].tobytes(), tmp_path), samples / 2**15)

    body = first_second[8:] + b"LIST\x04\0\0\0INFO"
    tagged = b"RIFF" + len(body).to_bytes(4, "little") + body
    assert len(piped_samples(tagged, tmp_path)) == RATE


def test_the_read_ahead_is_bounded_and_loses_nothing():
    backlog = Backlog((np.full(RATE, second, np.float32) for second in range(50)), max_seconds=3)
    taken = []
    while not backlog.has_ended():
        backlog.wait(1)
        taken.append(backlog.take(100))
    assert max(map(len, taken)) <= 3 * RATE
    assert np.concatenate(taken)[::RATE].tolist() == list(range(50))


@pytest.mark.parametrize("gains", [(1, -1), (0, 1), (0.01, 1, -1)])
def test_mixing_keeps_speech_in_opposed_phase_or_in_one_channel(gains):
    speech = sample("hello.wav")
    channels = np.outer(gains, speech).astype(np.float32)
    mixed = np.concatenate(list(downmix_live(np.array_split(channels, 77, axis=1))))
    assert abs(likeness(mixed, speech)) > 0.99 and mixed.std() > 0.6 * speech.std()


class FakeInputStream:
    """Plays a word in opposed phase with an overrun, and is then unplugged."""

    def __init__(self, *, device, samplerate, channels, blocksize, callback, finished_callback, **_):
        assert (device, samplerate, channels) == (2, 48000, 2)
        self._blocksize, self._callback, self._finished = blocksize, callback, finished_callback

    def start(self):
        sound = pcm(sample("yes.wav"), silence(0.1), rate=48000) / 32768
        buffer = np.zeros((self._blocksize, 2), np.float32)  # PortAudio reuses its own too
        for index in range(len(sound) // self._blocksize):
            buffer[:] = np.outer(sound[index * self._blocksize :][: self._blocksize], [1, -1])
            self._callback(buffer, len(buffer), None, SimpleNamespace(input_overflow=index in (3, 4)))
        self._finished()

    def close(self):
        pass


@pytest.fixture
def sounddevice(monkeypatch):
    devices = [
        {"name": name, "max_input_channels": n_channels, "default_samplerate": 48000.0}
        for name, n_channels in [("Speakers", 0), ("Built-in Mic", 1), ("USB Mic", 32)]
    ]
    module = SimpleNamespace(
        __spec__=ModuleSpec("sounddevice", None),
        default=SimpleNamespace(device=(2, 0)),
        query_devices=lambda: devices,
        InputStream=FakeInputStream,
        PortAudioError=type("PortAudioError", (Exception,), {}),
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return module


def test_the_microphone_is_heard_while_the_model_loads_and_its_faults_are_reported(cli, sounddevice, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True))
    status, out, err = cli(*LISTEN)
    assert (status, words(out)) == (1, ["yes"])
    assert "Listening to USB Mic" in err and err.count("overrun") == 1 and "USB Mic stopped giving sound" in err


def test_microphones_are_listed_and_chosen(cli, sounddevice):
    def refuse(device, **_):
        raise sounddevice.PortAudioError(f"Device {device} unavailable")

    sounddevice.InputStream = refuse
    status, out, _ = cli("listen", "--list-mics")
    assert status == 0 and "Speakers" not in out and re.search(r"^2 +USB Mic .* default$", out, re.MULTILINE)
    for mic, message in [
        ("built", "Cannot record from Built-in Mic: Device 1 unavailable"),
        ("2", "Device 2"),
        ("default", "Device 2"),
        ("mic", "several microphones (1, 2)"),
        ("0", "no microphone '0'"),
    ]:
        status, _, err = cli("listen", "--mic", mic)
        assert status and message in err


def test_a_missing_device_library_or_extra_is_named(cli, sounddevice, monkeypatch, tmp_path):
    sounddevice.query_devices = list
    assert "No microphone was found" in cli("listen", "--mic", "default")[2]
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert ".[mic]" in cli("listen", "--list-mics")[2]
    del sys.modules["sounddevice"]
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    assert "libportaudio2" in cli("listen", "--list-mics")[2]


def test_a_portaudio_error_is_one_line_wherever_it_comes(cli, sounddevice, monkeypatch, tmp_path):
    def fail(*_):
        raise sounddevice.PortAudioError("Unanticipated host error")

    monkeypatch.setattr(FakeInputStream, "close", fail)
    status, out, err = cli(*LISTEN, "--mic", "default")
    assert (status, words(out)) == (1, ["yes"]) and "stopped giving sound" in err

    sounddevice.query_devices = fail
    status, _, err = cli("listen", "--list-mics")
    assert (status, err.count("\n")) == (1, 1) and "Unanticipated host error" in err

    del sys.modules["sounddevice"]
    (tmp_path / "sounddevice.py").write_text("class PortAudioError(Exception): ...\nraise PortAudioError('no server')")
    monkeypatch.syspath_prepend(tmp_path)
    status, _, err = cli("listen", "--mic", "default")
    assert (status, err.count("\n")) == (1, 1) and "no server" in err
