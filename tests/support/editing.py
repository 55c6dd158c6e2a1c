"""What a person does in the editor, which is a page of its own or a frame in the demo."""


def correct(editor, index, text, then="Enter"):
    editor.locator(".edit").nth(index).click()
    box = editor.get_by_label("Line's text")
    box.fill(text)
    if then:
        box.press(then)


def downloaded(page, press):
    """The file's name and its text."""
    with page.expect_download() as started:
        press()
    return started.value.suggested_filename, started.value.path().read_text(encoding="utf-8")
