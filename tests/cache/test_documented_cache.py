import re

import pytest
import torch

from tests.support.speech import ROOT
from whisper_spec import WhisperSpecError


@pytest.mark.slow
def test_the_manuals_sliding_cache_goes_on_after_a_rollback_as_if_uncached(capsys):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    example = re.search(r"## RollbackCache.*?```python\n(.*?)```", page, re.DOTALL)[1]
    names = {}
    torch.manual_seed(0)
    exec(example, names)
    assert capsys.readouterr().out == "[11] True\n"
    assert example.endswith("# [11] True\n")

    # The example shows a ring only if it has overwritten the first tokens.
    with pytest.raises(WhisperSpecError, match="overwritten"):
        names["cache"].rollback([4])
