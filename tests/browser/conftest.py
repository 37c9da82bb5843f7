"""Opens reports in the Chromium on PATH. A test fails if its page logs an error or asks for anything but itself."""

import os
import shutil
from functools import partial

import pytest

import hansard
from tests.browser.incident import record

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which must not outlive these tests
def browser():
    missing = pytest.fail if os.environ.get("HANSARD_TEST_BROWSER") == "1" else pytest.skip
    chromium = shutil.which("chromium")
    if chromium is None:
        missing("Chromium is not on PATH: apt-get install chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ModuleNotFoundError:
        missing("Playwright is not installed: pip install playwright")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def incident(tmp_path):
    return record(tmp_path / "sessions")


@pytest.fixture
def show(open_report):
    return open_report


@pytest.fixture(params=[(375, 667), (1366, 768)], ids=["phone", "laptop"])
def show_at_each_width(open_report, request):
    return partial(open_report, width=request.param[0], height=request.param[1])


@pytest.fixture
def open_report(browser, tmp_path):
    """`open_report(folder)` writes a report and opens it. Other keywords describe the browser's window."""
    complaints, contexts = [], []

    def show(folder, fragment="", *, key=None, people=None, width=1280, height=900, **options):
        file = tmp_path / f"report{len(contexts)}.html"
        hansard.write_report(folder, file, key=key, people=people)
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.url.startswith(file.as_uri()) or complaints.append(asked.url))
        page.goto(file.as_uri() + fragment)
        return page

    yield show
    for context in contexts:
        context.close()
    assert not complaints
