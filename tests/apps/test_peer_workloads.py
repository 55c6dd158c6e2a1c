import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from apps.peers.workloads import Workload, make_clips

RATE = 16_000
DURATIONS = (1, *[3] * 20, 4, 5, 6)


@pytest.fixture
def manifest(tmp_path: Path) -> Path:
    for seconds in set(DURATIONS):
        soundfile.write(tmp_path / f"{seconds}s.wav", np.full(seconds * RATE, 0.25), RATE)
    lines = []
    for index, seconds in enumerate(DURATIONS):
        row = {"audio": f"{seconds}s.wav", "text": str(index), "language": "en", "duration": seconds}
        row["speaker"] = index % 2
        lines.append(json.dumps(row))
    path = tmp_path / "manifest.jsonl"
    path.write_text("\n".join(lines))
    return path


def test_sparse_recordings_are_two_minutes_of_short_utterances_and_silence(manifest: Path, tmp_path: Path) -> None:
    clips = make_clips(Workload("sparse", manifest, "en", limit=2), tmp_path)

    assert len({clip.text for clip in clips}) == 2
    for clip in clips:
        indices = [int(word) for word in clip.text.split()]
        assert len(set(indices)) == len(indices)
        expected = []
        for index in indices:
            assert DURATIONS[index] < 4
            expected += [np.full(DURATIONS[index] * RATE, 0.25), np.zeros(4 * RATE)]
        samples, _ = soundfile.read(clip.path)
        np.testing.assert_allclose(samples, np.concatenate(expected), atol=1e-4)
        assert 120 <= clip.seconds < 128


def test_short_clips_lie_between_the_bounds(manifest: Path, tmp_path: Path) -> None:
    workload = Workload("short", manifest, "en", limit=99, min_seconds=2, max_seconds=6)
    clips = make_clips(workload, tmp_path)
    assert {clip.seconds for clip in clips} == {3, 4, 5}


def test_a_string_of_digits_is_ten_of_one_speakers(manifest: Path, tmp_path: Path) -> None:
    for clip in make_clips(Workload("digits", manifest, "en", limit=3), tmp_path):
        indices = [int(word) for word in clip.text.split()]
        assert len(indices) == 10 and len({index % 2 for index in indices}) == 1
        assert clip.seconds == pytest.approx(sum(DURATIONS[index] + 0.9 for index in indices))


def test_a_conversation_is_heard_three_ways_with_its_openings_at_its_own_level(tmp_path: Path) -> None:
    noise = np.random.default_rng(0).normal(0, 0.1, 11 * RATE)
    sets = {"talk": [("hello", 2, 0.1)], "read": [("short", 4, 1), ("middling", 7, 1), ("long", 11, 1)]}
    for name, files in sets.items():
        for text, seconds, gain in files:
            soundfile.write(tmp_path / f"{text}.wav", gain * noise[: seconds * RATE], RATE)
        rows = [{"audio": f"{text}.wav", "text": text, "language": "en", "duration": n} for text, n, _ in files]
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))

    clips = make_clips(Workload("conversation", tmp_path / "talk", "en", 9, openings=tmp_path / "read"), tmp_path)
    assert [(clip.text, clip.seconds) for clip in clips] == [("hello", 2), ("short hello", 6), ("long hello", 13)]
    assert [soundfile.read(clip.path)[0].std() for clip in clips] == pytest.approx([0.01] * 3, rel=0.05)


def test_a_manifest_without_short_utterances_makes_no_sparse_recording(manifest: Path, tmp_path: Path) -> None:
    workload = Workload("sparse", manifest, "en", limit=2, max_seconds=0.5)
    assert make_clips(workload, tmp_path) == []


@pytest.mark.skipif(sys.platform == "win32", reason="the benchmark needs the resource module")
@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("apps.benchmark", {"torch", "numpy"}), ("apps.peers.serve", {"torch", "numpy", "whisper_spec"})],
)
def test_the_harness_imports_no_tool(module: str, unwanted: set[str]) -> None:
    command = [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"]
    imported = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert not unwanted.intersection(imported.split())
