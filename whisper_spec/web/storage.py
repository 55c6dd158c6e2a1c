"""Keeping the page's fields and its open tab across a reload, in the `storage` of visit.js."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr

from whisper_spec.web.visit import Tab


def keep_fields(page: gr.Blocks, fields: Sequence[Any]) -> None:
    """Each is kept under its label, and a text box needs an `elem_id`.
    A choice that a restarted server no longer offers is dropped."""
    for field in fields:
        place = f"storage[{json.dumps(f'field {field.label}')}]"
        choices = json.dumps([value for _, value in field.choices] if hasattr(field, "choices") else None)
        restore = f"""(shown) => {{
            const [value, choices] = [{place} && JSON.parse({place}), {choices}];
            return value === undefined || choices?.includes(value) === false ? shown : value;
        }}"""
        page.load(None, field, field, js=restore)
        if isinstance(field, gr.Textbox):
            # Gradio's change event comes some time after the key, by when the page may have been left.
            keep = f"""({{ target }}) => {{
                if (target.closest("#{field.elem_id}")) {place} = JSON.stringify(target.value);
            }}"""
            page.load(None, js=f"() => {{ document.addEventListener('input', {keep}, true); }}")
        else:
            field.change(None, field, None, js=f"(value) => {{ {place} = JSON.stringify(value); }}")


def keep_tab(each_tab: dict[Tab, gr.Tab]) -> None:
    """The page's script opens it again, and the style sheet reads it off the body."""
    for tab, item in each_tab.items():
        item.select(None, js=f"() => {{ document.body.dataset.tab = storage.tab = '{tab}'; }}")
