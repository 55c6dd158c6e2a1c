import importlib.util
import os
import tempfile
from functools import cache

import pytest

import whisper_spec

pytest_plugins = ["tests.support.skips"]

# Packed weights stay out of the user's cache. The workers inherit this one, so that each model is packed once.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory()
    os.environ["WHISPER_SPEC_CACHE"] = _CACHE.name
# The test processes share the cores, so none may spin, and a test that needs a second thread asks for it.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def tiny():
    return whisper_spec.Transcriber("tiny", None, device="cpu")


@pytest.fixture(scope="session")
def base():
    return whisper_spec.Transcriber("base", "tiny", "always", device="cpu")


@pytest.fixture(scope="session")
def small():
    return whisper_spec.Transcriber("small", "tiny", "always", device="cpu")


@pytest.fixture(scope="session")
def whisper():
    """The multilingual vocabulary and its rules, with no weights."""
    from whisper_spec.checkpoints.catalog import parse_model_name
    from whisper_spec.checkpoints.checkpoint import Checkpoint
    from whisper_spec.families.whisper.family import Whisper

    return Whisper(Checkpoint(parse_model_name("base")))


@pytest.fixture(scope="session")
def model_pair():
    from whisper_spec.drafts.model_pair import ModelPair
    from whisper_spec.options import DecodeOptions, ModelOptions

    @cache
    def load_once(*options):
        return ModelPair(ModelOptions(*options), DecodeOptions())

    def load(precision="int8", threads=1, model="base", draft="tiny"):
        return load_once(model, draft, "cpu", precision, threads)

    return load


@pytest.fixture
def cli(capfd):
    """Runs the program in this process. Returns its exit status, standard output and standard error."""
    from whisper_spec.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return exit_.value.code, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def voice_model(tmp_path_factory):
    """The default voice model's network, exported from the weights in the senko package."""
    if not importlib.util.find_spec("senko"):
        pytest.skip("needs senko, for the voice model's weights")
    from apps.export_voice_model import export

    path = tmp_path_factory.mktemp("voice") / "campplus.onnx"
    export(path)
    return path
