import re

import pytest

import whisper_spec
from tests.support.speech import ROOT, without_stats


@pytest.mark.slow
def test_the_documented_draft_is_accepted_and_changes_nothing(monkeypatch):
    page = (ROOT / "docs" / "speculation.md").read_text(encoding="utf-8")
    example = re.search(r"## Your own draft.*?```python\n(.*?)```", page, re.DOTALL)[1]
    assert re.findall(r"^(?:import|from) .*", example, re.MULTILINE) == ["import whisper_spec"]

    monkeypatch.chdir(ROOT)
    names = {}
    exec(example, names)
    assert isinstance(names["Remembering"](), whisper_spec.Draft)
    assert names["second"].stats.accepted > names["second"].stats.tokens / 2
    plain = whisper_spec.Transcriber("tiny", draft=None).transcribe("samples/hello.wav")
    assert without_stats(names["second"]) == without_stats(plain)
