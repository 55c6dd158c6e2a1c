"""Writes the tables of docs/options.md from the declarations in whisper_spec/options.py.

Run it from the checkout after changing an option: python -m apps.option_tables
"""

import math
import re
from dataclasses import Field, fields
from pathlib import Path

from whisper_spec import options

PAGE = Path(__file__).parents[1] / "docs" / "options.md"
_TABLE = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_current_tables(page: str) -> str:
    return _TABLE.sub(lambda found: found[1] + _table(getattr(options, found[2])) + found[3], page)


def _table(group: type) -> str:
    return "".join(["| Option | Default | Meaning |\n|---|---|---|\n", *map(_row, fields(group))])


def _row(option: Field[object]) -> str:
    spec: options.Spec = option.metadata["spec"]
    meaning = spec.help
    if spec.choices:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in spec.choices)}."
    if spec.high < math.inf:
        meaning += f" From {spec.low:g} to {spec.high:g}."
    default = "" if option.default is None else f"`{option.default}`"
    return f"| `{option.name}` | {default} | {meaning} |\n"


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
