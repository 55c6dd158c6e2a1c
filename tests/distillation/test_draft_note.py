import shutil
import warnings

import pytest

import whisper_spec
from tests.support.checkpoints import copy_checkpoint, edit_json
from tests.support.speech import ROOT, SAMPLES
from whisper_spec.checkpoints.files import DRAFT_NOTE
from whisper_spec.errors import ModelError, WhisperSpecWarning


@pytest.fixture
def draft(tmp_path):
    """The stored files of format 1, around the stock weights."""
    folder = copy_checkpoint("tiny", tmp_path / "draft")
    shutil.copytree(ROOT / "tests" / "stored" / "draft-1", folder, dirs_exist_ok=True)
    return folder


def test_a_stored_draft_still_drafts(draft):
    with warnings.catch_warnings(action="error", category=WhisperSpecWarning):
        transcriber = whisper_spec.Transcriber("base", draft, "always", device="cpu")
    assert transcriber.transcribe(SAMPLES / "hello.wav").stats.accepted


def test_a_draft_for_another_target_gets_a_warning(draft):
    edit_json(draft / DRAFT_NOTE, target="openai/whisper-medium")
    with pytest.warns(WhisperSpecWarning, match="trained for openai/whisper-medium, not base"):
        whisper_spec.Transcriber("base", draft, device="cpu")


def test_a_later_format_is_refused(draft):
    edit_json(draft / DRAFT_NOTE, format_version=2)
    with pytest.raises(ModelError, match="later release"):
        whisper_spec.Transcriber("base", draft, device="cpu")
