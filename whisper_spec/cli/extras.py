"""Commands that need packages which a plain install leaves out."""

from importlib.util import find_spec

from whisper_spec.errors import OptionError


def require_extra(extra: str, wanted_by: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise OptionError(f'{wanted_by} needs the {extra} extra. In the checkout, run: pip install -e ".[{extra}]"')
