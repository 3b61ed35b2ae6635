from tests.drawing.browser import chromium, visit  # noqa: F401
