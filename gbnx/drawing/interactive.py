"""Graphviz's SVG on an HTML page, with a script to pan, zoom, highlight and show tooltips."""

import base64
import functools
import html
import re
from typing import Any

lazy import jinja2

from gbnx.drawing import rendering
from gbnx.drawing.scenes import Scene
from gbnx.drawing.text import sanitize_text

# Graphviz's generated names would show on hover, and its ids would clash with another picture's.
# It writes any < or > in a label as an entity, so these patterns cannot match a user's text.
_GENERATED_NAMES = re.compile(r'<!--.*?-->\n?|<title>.*?</title>\n?|(?<=<g) id="\w+"')


def render_svg(source: str) -> str:
    """Return the ``<svg>`` element of a DOT `source`."""
    document = rendering.render_dot(source, "svg").decode()
    return _GENERATED_NAMES.sub("", document[document.index("<svg") :])


def read_svg_size(svg: str) -> tuple[int, int]:
    """Return the width and the height of a result of `render_svg`, in points."""
    width, height = re.findall(r'"(\d+)pt"', svg.partition(">")[0])
    return int(width), int(height)


def build_viewer_data(scene: Scene) -> dict[str, Any]:
    """Return the node names, tooltips and edges of `scene`, for the viewer script."""
    return {
        "names": [node.name for node in scene.nodes],
        "notes": [node.tooltip for node in scene.nodes],
        "lines": [(edge.tail, edge.head, edge.tooltip) for edge in scene.edges],
    }


def render_page(scene: Scene, svg: str) -> str:
    """Return a complete HTML page that shows `svg`, the rendering of `scene`."""
    template = load_templates("gbnx.drawing").get_template("drawing.html")
    return template.render(
        title=sanitize_text(scene.title or "Network"), svg=svg, data=build_viewer_data(scene)
    )


def render_notebook_html(scene: Scene, svg: str) -> str:
    """Return the page in an iframe, which isolates its styles and script from the notebook's.

    An untrusted notebook removes the iframe, which reveals a static image. The style cannot hide
    every such image, because JupyterLab has all its open notebooks on one page.
    """
    height = min(max(read_svg_size(svg)[1] * 4 // 3 + 70, 260), 720)
    page = html.escape(render_page(scene, svg))
    image_data = base64.b64encode(svg.encode()).decode()
    return (
        "<style>img.gbnx-static:has(+ iframe) { display: none !important }</style>"
        f'<img class="gbnx-static" alt="Network" src="data:image/svg+xml;base64,{image_data}">'
        f'<iframe title="Network" sandbox="allow-scripts" srcdoc="{page}" '
        f'style="width: 100%; height: {height}px; border: 0"></iframe>'
    )


@functools.cache
def load_templates(package: str) -> jinja2.Environment:
    """Return the templates of `package`, which may use those of the viewer. All text is escaped."""
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
