"""Remake the pictures of the README, the report, the tutorials and the page on pictures.

Run ``python docs/images/remake_pictures.py``. It needs playwright, and chromium on the PATH.
"""

import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import gbnx

IMAGES = Path(__file__).resolve().parent
EXAMPLES = IMAGES.parents[1] / "examples"


def quantize_image(path):
    """Keep 256 colours, which takes a third of the space."""
    Image.open(path).convert("RGB").quantize(dither=Image.Dither.NONE).save(path, optimize=True)


with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
    report = Path(directory, "report.html")
    table, known = EXAMPLES / "clinic-simulated.csv", EXAMPLES / "clinic.toml"
    command = ["gbnx", "report", table, "--constraints", known, "-o", report]
    subprocess.run([sys.executable, "-m", *command], check=True)
    browser = driver.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
    )
    page = browser.new_page(viewport={"width": 1200, "height": 1100}, device_scale_factor=1.25)
    page.goto(f"{report.as_uri()}#do=treated&baseline=no&scenario=yes")
    page.wait_for_selector("#query[aria-busy=false]")
    page.evaluate("scrollTo(0, 0)")
    top = page.locator("#explore").bounding_box()
    clip = {"x": 0, "y": 0, "width": 1200, "height": top["y"] + top["height"] + 14}
    page.screenshot(path=IMAGES / "report.png", clip=clip, full_page=True)
    quantize_image(IMAGES / "report.png")

with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
    shutil.copytree(EXAMPLES, "examples")
    for name in ("own-graph", "malocclusion", "pictures"):
        text, names = (IMAGES.parent / f"{name}.md").read_text("utf-8"), {}
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
        for picture in re.findall(r"\(images/(.*?)\)", text):
            if Path(picture).exists():
                shutil.copy(picture, IMAGES)

data, known, strengths, model = map(names.get, ("data", "known", "strengths", "model"))
figure = Figure((12, 6.4), layout="constrained")
axes = figure.subplots(2, 3).flat
gbnx.plot.strengths(strengths, [0.5, 0.85], ax=axes[0])
gbnx.plot.residuals(model, data, "dCoGo", ax=axes[1])
gbnx.plot.qq(model, data, "dCoGo", ax=axes[2])
gbnx.plot.predictions(gbnx.cross_validate(data, constraints=known, seed=1), "dCoGo", ax=axes[3])
untreated = gbnx.query(model, ["dCoGo", "dPPPM"], given={"Treatment": (None, 0.5)})
gbnx.plot.scatter(untreated, "dCoGo", "dPPPM", seed=1, ax=axes[4])
still = gbnx.query(model, ["dANB", "Treatment"], given={"dGoPg": (-0.1, 0.1)})
gbnx.plot.box(still, "dANB", "Treatment", cut=0.5, seed=1, ax=axes[5])
figure.savefig(IMAGES / "plots.png", dpi=90)
quantize_image(IMAGES / "plots.png")
