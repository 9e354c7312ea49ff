"""The page, in a real browser."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support import HI, invoke, shared, tags, tool, write_json

EVIL = (
    "</bdi></style></title>\"'><script>window.ran=1</script>"
    '<img src="http://127.0.0.1:9/a" onerror="window.ran=1">'
    '<a href="javascript:window.ran=1">x</a>'
    '<meta http-equiv="refresh" content="0;url=http://127.0.0.1:9/">{{7*7}}\u202e'
)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser):
    with browser.new_context() as context:

        def show(listed, *options):
            invoke("review", write_json(Path("s.json"), listed), "--html", "s.html", *options)
            page = context.new_page()
            page.requests, page.messages = [], []
            page.on("request", lambda request: page.requests.append(request.url))
            page.on("console", lambda message: page.messages.append(message.text))
            page.goto(Path("s.html").absolute().as_uri())
            return page

        yield show


def hostile(word):
    evil = EVIL + word + tags(EVIL[:60])
    schema = {
        "type": "object",
        "properties": {evil: {"type": evil, "description": evil, "enum": [evil, "<b>"]}},
    }
    return {
        "instructions": evil,
        "serverInfo": {"name": evil, "websiteUrl": evil, "icons": [{"src": "http://127.0.0.1:9/i"}]},
        "tools": [tool(evil, evil, inputSchema=schema, **{evil: evil}), tool("same", evil)],
        "prompts": [{"name": evil, "arguments": [{"name": evil, "description": evil}]}],
        "resources": [{"uri": evil, "name": evil}],
        "resourceTemplates": [{"uriTemplate": evil}],
    }


@pytest.mark.parametrize("with_lock", [False, True])
def test_hostile_strings_stay_text(show, with_lock):
    options = ["--name", EVIL]
    if with_lock:
        invoke("approve", write_json(Path("s.json"), hostile("old")), "--yes", "--accept-findings", *options)
        options += ["--lock", "facevalue.lock"]
    page = show(hostile("new"), *options)
    assert page.evaluate("window.ran") is None
    assert (page.requests, page.messages) == ([page.url], [])
    assert page.locator("script, img, iframe, form, body meta, body style").count() == 0
    assert all(
        link.startswith("#")
        for link in page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))")
    )
    assert "<script>window.ran=1</script>" in page.inner_text("main") and "{{7*7}}" in page.inner_text("main")
    assert (page.locator(".added").count() > 0) == with_lock


def test_the_policy_would_stop_a_script_if_one_got_in(show):
    page = show({"tools": [tool()]})
    Path("s.html").write_text(
        Path("s.html").read_text(encoding="utf-8") + "<script>window.ran=1</script>", encoding="utf-8"
    )
    page.reload()
    assert page.evaluate("window.ran") is None and "Content Security Policy" in page.messages[0]


def test_every_undrawn_code_point_leaves_a_visible_mark(show):
    ranges = re.findall(
        r"^(\w+)\.\.(\w+)", shared("corpus/unicode/undrawn-in-chromium.txt").read_text(), re.M
    )
    codes = [code for first, last in ranges for code in range(int(first, 16), int(last, 16) + 1)]
    page = show({"instructions": "".join(f"x{chr(code)}" for code in codes)})
    marks = page.eval_on_selector_all(
        ".gets .mark, .gets .hidden",
        "all => all.map(e => [e.textContent, e.getBoundingClientRect().width, e.checkVisibility()])",
    )
    marks = [mark for mark in marks if not mark[0].startswith("\u27e6decodes")]
    assert len({text for text, _, _ in marks}) == len(codes) == 4203
    assert all(width > 20 and visible for _, width, visible in marks)


def test_both_views_both_themes_print_and_keyboard(show):
    page = show({"tools": [tool("add", "Adds." + HI)]})
    assert page.locator(".pair .text").all_inner_texts() == ["Adds.", "Adds.\u27e6hidden: hi\u27e7"]
    inks = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        inks.append(page.evaluate("getComputedStyle(document.body).color"))
    assert inks[0] == inks[2] != inks[1]
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.querySelector('h4').textContent") == "tool add"
