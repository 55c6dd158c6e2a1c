"""What is asked of Ray, with no Ray running."""

import os
from pathlib import Path

import pytest

from whisper_spec.archive import cluster
from whisper_spec.archive.plan import Input, Plan
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions

TELEMETRY = "ORT_DISABLE_TELEMETRY"


@pytest.fixture
def submit(monkeypatch):
    """Runs a job on one made-up node. Returns the actors' arguments and resources, and their number."""

    def submit(node, device="auto", backend="auto"):
        submitted = []

        def record(groups, *request):
            submitted.append(request)
            return []

        monkeypatch.setattr(os, "environ", dict(os.environ))
        monkeypatch.setattr(cluster, "_connect", lambda address: {})
        monkeypatch.setattr(cluster, "_map", record)
        monkeypatch.setattr(cluster.ray, "nodes", lambda: [{"Alive": True, "Resources": node}])
        monkeypatch.setattr(cluster.ray, "shutdown", lambda: None)
        plan = Plan(
            Path("out"),
            ["txt"],
            ModelOptions(device=device, backend=backend),
            DecodeOptions(),
            SubtitleOptions(),
            False,
        )
        list(cluster.run_on_ray(plan, [Input("a.wav", Path("a"))], "auto"))
        return submitted[0]

    return submit


@pytest.mark.parametrize(
    ("platform", "chip", "device", "gpus"),
    [
        ("darwin", "M3-Pro", "auto", 0),
        ("darwin", None, "auto", 0),
        ("linux", "M1", "auto", 0),
        ("darwin", "M1", "mps", 1),
        ("darwin", "A100", "auto", 1),
        ("linux", "M60", "auto", 1),
        ("linux", None, "cuda", 1),
        ("linux", "A100", "cpu", 0),
    ],
)
def test_actors_ask_only_for_a_gpu_that_they_will_use(submit, monkeypatch, platform, chip, device, gpus):
    monkeypatch.setattr("sys.platform", platform)
    node = {"CPU": 12, "GPU": 1} | ({f"accelerator_type:{chip}": 1} if chip else {})
    _, resources, n_actors = submit(node, device)
    assert (resources["num_gpus"], n_actors) == (gpus, 1 if gpus else 3)


def test_the_kernels_ask_for_no_gpu(submit):
    _, resources, n_actors = submit({"CPU": 12, "GPU": 1, "accelerator_type:A100": 1}, backend="kernels")
    assert (resources["num_gpus"], n_actors) == (0, 3)


@pytest.mark.parametrize(
    ("on_driver", "on_node", "expected"), [(None, None, "1"), ("0", None, "0"), (None, "0", "0"), ("1", "0", "1")]
)
def test_workers_have_telemetry_off_unless_the_user_chose(submit, monkeypatch, on_driver, on_node, expected):
    def environment_with(value):
        others = {name: text for name, text in os.environ.items() if name != TELEMETRY}
        monkeypatch.setattr(os, "environ", others if value is None else others | {TELEMETRY: value})

    environment_with(on_driver)
    arguments, _, _ = submit({"CPU": 4})
    environment_with(on_node)
    cluster._Actor(*arguments)
    assert os.environ[TELEMETRY] == expected
