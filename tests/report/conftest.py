from tests.drawing.browser import chromium, open_page  # noqa: F401
