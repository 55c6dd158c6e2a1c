"""A user's draft, named as `FILE.py:NAME` or `package.module:NAME`."""

import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from whisper_spec.errors import DraftError, OptionError
from whisper_spec.speculation.user_draft import UserDraft

_REFERENCE = re.compile(r"(?P<source>.+\.py|\w[\w.]+):(?P<name>\w*)")  # two characters, so that C: is a drive


def is_reference(draft: Any) -> bool:
    return isinstance(draft, str) and bool(_REFERENCE.fullmatch(draft) or draft.endswith(".py"))


def with_absolute_path(reference: str) -> str:
    source, name = _parse(reference)
    return f"{Path(source).expanduser().absolute()}:{name}" if source.endswith(".py") else reference


def load_user_draft(reference: Any) -> UserDraft | None:
    """From the value of the option `draft`. None if that is no user's draft. A reference runs the user's code: its
    NAME is a draft, or a class or a function that makes one with no arguments."""
    if not is_reference(reference):
        return reference if isinstance(reference, UserDraft) else None
    source, name = _parse(reference)
    if source.endswith(".py") and not Path(source).expanduser().is_file():
        raise OptionError(f"There is no file {source}, which --draft names. Check the path.")
    try:
        module = _import_file(Path(source).expanduser()) if source.endswith(".py") else _import_module(source)
        found = getattr(module, name, None)
        needs_call = isinstance(found, type) or (callable(found) and not isinstance(found, UserDraft))
        draft = found() if found is not None and needs_call else found
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise OptionError(f"There is no module {source}. Install it, or name a file: FILE.py:{name}.") from None
        raise DraftError.of(f"Loading the draft {reference}", error) from error
    if found is None:
        raise OptionError(f"{source} defines no {name}. After the colon, give the name of your draft's class.")
    if not isinstance(draft, UserDraft):
        raise OptionError(f"{reference} is not a draft. Give it a propose method, a for_window method, or both.")
    return draft


def _parse(reference: str) -> tuple[str, str]:
    found = _REFERENCE.fullmatch(reference)
    if not found or not found["name"]:
        raise OptionError(f"Name the draft in that file too, as in --draft {reference.rstrip(':')}:Mine.")
    return found["source"], found["name"]


def _import_file(path: Path) -> ModuleType:
    """Under a name of its own, since a file called `ngrams.py` or `random.py` must not replace a module."""
    path = path.resolve()
    _search_in(path.parent)
    name = "_draft_" + re.sub(r"\W", "_", str(path))
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    _search_in(Path.cwd())
    return importlib.import_module(name)


def _search_in(folder: Path) -> None:
    """Lets the draft import the files beside it. They come last, so that they hide no installed module."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
