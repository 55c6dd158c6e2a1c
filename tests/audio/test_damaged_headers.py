"""A wrong byte in a header must cost neither hours nor gigabytes."""

import io
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.support.media import write_media
from tests.support.speech import RATE, ROOT, edge_case, read, sample, silence
from whisper_spec import WhisperSpecError
from whisper_spec.audio.source import open_audio


def written(format_, samples=None, **keywords):
    file = io.BytesIO()
    soundfile.write(file, sample("yes.wav") if samples is None else samples, RATE, format=format_, **keywords)
    return bytearray(file.getvalue())


def seconds_before_refusal(audio, cause):
    n_samples = 0
    with pytest.raises(WhisperSpecError, match=cause) as refusal, open_audio(audio) as reader:
        for block in reader.blocks():
            n_samples += block.shape[1]
    assert "\n" not in str(refusal.value)
    return n_samples / RATE


@pytest.mark.parametrize("rate", [1, 999, 3_072_001, 1_162_887_552])
@pytest.mark.parametrize(("endian", "packing"), [("little", "<I"), ("big", ">I")])
def test_an_impossible_rate_is_refused_before_any_sound(rate, endian, packing):
    data = written("WAV", endian=endian)
    struct.pack_into(packing, data, 24, rate)
    assert seconds_before_refusal(bytes(data), "sample rate") == 0


@pytest.mark.parametrize("frames_a_packet", [0x10001, 0x840001])
def test_timestamps_that_outrun_the_file_are_refused_at_once(frames_a_packet):
    data = written("CAF")
    struct.pack_into(">I", data, data.index(b"desc") + 32, frames_a_packet)
    assert seconds_before_refusal(bytes(data), "bytes can hold") < 60


@pytest.mark.parametrize("name", ["damaged-packet-size.caf", "damaged-rate.wav"])
def test_real_damaged_files_are_refused_at_once(name):
    assert seconds_before_refusal(edge_case(name), "damaged") < 60


def test_long_silence_in_a_small_file_is_no_damage(tmp_path):
    yes = sample("yes.wav")
    assert read(bytes(written("FLAC", np.concatenate([silence(600), yes])))).shape[1] == 600 * RATE + len(yes)
    gapped = write_media(tmp_path / "a.mka", [[(0, yes), (1800, yes)]], "flac")
    assert read(gapped).shape[1] / RATE == pytest.approx(1800 + len(yes) / RATE, abs=0.5)


MUTATING = """
import json, random, resource, sys
from pathlib import Path
from whisper_spec import WhisperSpecError
from whisper_spec.audio.source import open_audio

resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
generator = random.Random(0)
outcomes = []
for path in sorted(Path(sys.argv[1]).iterdir()):
    for _ in range(60):
        data = bytearray(path.read_bytes())
        for _ in range(generator.randint(1, 3)):
            data[generator.randrange(generator.choice([64, 512, len(data)]))] = generator.randrange(256)
        try:
            with open_audio(bytes(data)) as reader:
                outcomes.append(sum(block.shape[1] for block in reader.blocks()) / 16000)
        except WhisperSpecError:
            outcomes.append(None)
peak_mib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
print(json.dumps([outcomes, peak_mib]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_mutated_files_are_read_or_refused_within_bounds(tmp_path):
    for format_ in ("WAV", "CAF", "AIFF", "AU", "W64", "FLAC", "OGG", "MP3"):
        (tmp_path / format_).write_bytes(written(format_))
    (tmp_path / "RIFX").write_bytes(written("WAV", endian="big"))
    for name, codec in (("a.m4a", "aac"), ("a.mka", "flac"), ("a.ts", "mp2")):
        write_media(tmp_path / name, [[(0, sample("yes.wav"))]], codec)
    run = subprocess.run([sys.executable, "-c", MUTATING, tmp_path], capture_output=True, text=True, cwd=ROOT)
    assert run.returncode == 0, run.stderr
    outcomes, peak_mib = json.loads(run.stdout)
    lengths = [seconds for seconds in outcomes if seconds is not None]
    assert len(outcomes) / 2 < len(lengths) < len(outcomes)
    assert max(lengths) < 2 * 3600 and peak_mib < 400
