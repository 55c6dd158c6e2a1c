import errno
from types import SimpleNamespace

import pytest
import torch

from tests.support.speech import SAMPLES, sample
from whisper_spec import Transcriber, WhisperSpecWarning
from whisper_spec.backends import hardware
from whisper_spec.backends.hardware import choose_device
from whisper_spec.backends.network.loading import NetworkBackend
from whisper_spec.errors import AudioError, ModelError, OptionError
from whisper_spec.system.memory import is_out_of_memory

SHORTAGES = [
    MemoryError(),
    OSError(errno.ENOMEM, "Nicht genügend Hauptspeicher"),
    OSError("Cannot allocate memory (os error 12)"),
    RuntimeError("unable to mmap 151061672 bytes from file <model.safetensors>: Cannot allocate memory (12)"),
    torch.OutOfMemoryError(),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)"),
]


def raising(error):
    def fail(*_):
        raise error

    return fail


def allocate_too_much(*_):
    return torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize("error", SHORTAGES)
def test_every_allocators_failure_is_recognised(error):
    assert is_out_of_memory(error)


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("shapes cannot be multiplied"),
        AudioError("Cannot read out of memory.wav."),
        FileNotFoundError(errno.ENOENT, "No such file", "out of memory.wav"),
        KeyboardInterrupt(),
    ],
)
def test_other_errors_are_not_taken_for_a_lack_of_memory(error):
    assert not is_out_of_memory(error)


@pytest.mark.parametrize("step", ["checkpoints.checkpoint.safe_open", "backends.network.weights.prepare_decoder"])
@pytest.mark.parametrize("fail", [allocate_too_much, raising(MemoryError()), raising(torch.OutOfMemoryError())])
def test_running_out_of_memory_while_loading_is_one_line(cli, monkeypatch, step, fail):
    monkeypatch.setattr(f"whisper_spec.{step}", fail)
    flags = ["--model", "tiny", "--device", "cpu", "--precision", "float32"]
    status, _, err = cli("transcribe", SAMPLES / "hello.wav", *flags)
    assert status == 1
    assert "Memory ran out while loading tiny on cpu" in err
    assert len(err.splitlines()) == 1


def test_a_draft_that_does_not_fit_is_an_error_only_when_it_was_named(monkeypatch):
    load = NetworkBackend.load

    def load_only_a_target(backend, checkpoint, token_ids, encoder_of, prune):
        return allocate_too_much() if encoder_of else load(backend, checkpoint, token_ids, encoder_of, prune)

    monkeypatch.setattr(NetworkBackend, "load", load_only_a_target)
    with pytest.raises(ModelError, match="Memory ran out"):
        Transcriber("tiny", "tiny", device="cpu")

    monkeypatch.setattr("whisper_spec.families.whisper.family.Whisper.automatic_drafts", lambda *_: ["tiny"])
    with pytest.warns(WhisperSpecWarning, match="without the draft tiny. Memory ran out"):
        assert Transcriber("tiny", device="cpu").transcribe(sample("hello.wav")).text


def test_mps_needs_torch_2_13(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    for version in ("2.13.0", "2.13.0a0+git1f", "3.0.0"):
        monkeypatch.setattr(torch, "__version__", version)
        assert choose_device("mps", "auto").type == "mps"

    monkeypatch.setattr(torch, "__version__", "2.12.1")
    assert choose_device("cpu", "auto").type == "cpu"
    with pytest.raises(OptionError, match=r"MPS needs torch 2\.13"):
        choose_device("mps", "auto")


@pytest.mark.parametrize(("n_performance_cores", "expected"), [(4, 4), (0, 10)])
def test_apple_silicon_gets_a_thread_for_each_performance_core(monkeypatch, n_performance_cores, expected):
    def sysctlbyname(name, count, *_):
        assert name == b"hw.perflevel0.physicalcpu"
        count._obj.value = n_performance_cores

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delattr("os.sched_getaffinity", raising=False)
    monkeypatch.setattr("pathlib.Path.read_text", lambda _: "max 100000")
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.setattr(hardware, "_torch_threads", lambda: 10)
    assert hardware.default_threads() == expected


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_a_gpu_that_torch_has_no_kernels_for_is_not_chosen(gpu, monkeypatch):
    def ones(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging...")

    monkeypatch.setattr(torch, "ones", ones)
    with pytest.warns(WhisperSpecWarning, match="no kernel image.*Running on the CPU"):
        assert choose_device("auto", "auto") == "cpu"
    with pytest.raises(OptionError, match="no kernel image"):
        choose_device("cuda", "auto")


@pytest.mark.parametrize(
    ("free_gib", "precision", "expected"),
    [(7.5, "auto", "large-v3"), (7.5, "float32", "medium"), (3.5, "auto", "medium"), (1.7, "auto", "small")],
)
def test_the_automatic_model_fits_the_gpus_free_memory(gpu, monkeypatch, recwarn, free_gib, precision, expected):
    def stop_at(name, _):
        raise ModelError(name.label)

    monkeypatch.setattr(torch, "ones", lambda *_, device: torch.zeros(1))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_gib * 2**30, 80 * 2**30))
    monkeypatch.setattr("whisper_spec.drafts.model_pair.Checkpoint", stop_at)
    with pytest.raises(ModelError, match=f"^{expected}$"):
        Transcriber(precision=precision)
    assert any(f"Using {expected}" in str(each.message) for each in recwarn) == (expected != "large-v3")
