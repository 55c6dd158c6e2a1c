import os
import signal
import socket
import subprocess
import time

import psutil
import pytest
from ray.cluster_utils import Cluster

from tests.support.jobs import PROGRAM, copy_clips, output_files, outputs, write_talk
from tests.support.speech import SAMPLES
from whisper_spec.archive.cluster import without_reporting


@pytest.fixture
def two_nodes():
    with without_reporting():
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        cluster.add_node(num_cpus=1)
    yield cluster.address
    cluster.shutdown()


def kill_a_busy_worker():
    while True:
        for process in psutil.Process().children(recursive=True):
            if any(file.path.endswith(".lock") and ".whisper-spec" in file.path for file in process.open_files()):
                return os.kill(process.pid, signal.SIGKILL)
        time.sleep(0.05)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_writes_each_file_once_as_one_process_does(cli, tmp_path, two_nodes, voice_model):
    archive = copy_clips(tmp_path / "in", ["a.wav", "b.wav", "x/c.wav", "x/d.wav"])
    write_talk(archive / "y/talk.wav", 2), write_talk(archive / "z/talk.wav", 2)
    (archive / "bad.mp3").write_text("not a song")
    flags = ["--model", "tiny", "-f", "all", "--device", "cpu", "--diarize", "--speaker-model", voice_model]
    assert cli("transcribe", archive, "-o", tmp_path / "alone", *flags)[0] == 1

    command = [*PROGRAM, "transcribe", "in", "-o", "out", "--overwrite", *flags, "--ray", two_nodes]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as run:
        lines = []
        while not lines or "x real time" not in lines[-1]:
            lines.append(next(run.stderr))
        kill_a_busy_worker()
        early = {path: path.stat().st_mtime_ns for path in output_files(tmp_path / "out") if path.name[0] == "a"}
        lines += run.stderr
    assert run.returncode == 1 and lines[-1].startswith("6 transcribed, 0 already done, 1 failed.")
    assert outputs(tmp_path / "out") == outputs(tmp_path / "alone")
    assert early == {path: path.stat().st_mtime_ns for path in early}


def test_starting_ray_sends_no_plain_http_request(monkeypatch):
    import requests

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        monkeypatch.setenv("http_proxy", url)
        with without_reporting(), pytest.raises(requests.exceptions.InvalidProxyURL):
            requests.get(url, timeout=5)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (os.environ["http_proxy"], os.environ["RAY_USAGE_STATS_ENABLED"]) == (url, "0")


def test_ray_needs_an_output_folder(cli):
    status, _, err = cli("transcribe", SAMPLES / "hello.wav", "--ray")
    assert status == 2 and "--output-dir" in err
