"""Fixtures that open pages in real Chromium, and names that try to be more than text."""

import shutil

import pytest

SPECIAL_NAMES = [
    *["<b>x</b>", "</script>", 'a"b', "x:y", "=1+1", "키", "dir\\", "R&amp;D", r"$\nonsense$"],
    *["<img src=x onerror=alert(1)>", "<!--", "{{ 7 * 7 }}", 0, ("a", 1)],
]


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on the PATH")
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Open a file offline. The test fails if the page asks for anything else, or logs anything."""
    pages, errors = [], []

    def open_offline(path, width=1280, height=900):
        page = chromium.new_page(viewport={"width": width, "height": height}, offline=True)
        page.set_default_timeout(15_000)
        pages.append(page)

        def on_request(request):
            if request.url != path.as_uri() and not request.url.startswith("data:"):
                errors.append(request.url)

        page.on("request", on_request)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_offline
    for page in pages:
        page.close()
    assert not errors, errors
