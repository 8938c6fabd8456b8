"""`report.html`: one page that holds its data, style and scripts, and so works offline.

Users' text reaches the body only inside the JSON block, from which the scripts set it as text.
"""

import html
import json
from typing import Final

from rdvp.report.html_document import read_resource, render_document
from rdvp.report.page_content import build_content
from rdvp.report.report_data import ReportData

REPORT_FILE: Final = "report.html"

_SCRIPTS: Final = (
    "dom.js",
    "prediction.js",
    "selection.js",
    "state.js",
    "descriptions.js",
    "colours.js",
    "viewer.js",
    "structure_view.js",
    "map_layers.js",
    "map_view.js",
    "tracks.js",
    "chain_view.js",
    "tables.js",
    "main.js",
)


def render_page(data: ReportData) -> str:
    """Returns the HTML of the page. The 3D viewer's code is included only if there are models."""
    content = json.dumps(build_content(data), separators=(",", ":")).replace("<", "\\u003c")
    body = read_resource("assets/page.html")
    body += f'<script id="content" type="application/json">{content}</script>\n'
    if data.models:
        licence = read_resource("vendor/3dmol/LICENSE")
        library = read_resource("vendor/3dmol/3Dmol-min.js")
        body += f"<!--\n{licence}-->\n<script>\n{library}\n</script>\n"
    return render_document(data.title, body, "page.css", _SCRIPTS)


def render_iframe(data: ReportData) -> str:
    """Returns the page in a sandboxed iframe, which isolates it from a notebook's own page."""
    height = 420 if data.restraints is None else 960
    return (
        f'<iframe sandbox="allow-scripts allow-downloads" title="rdvp report" '
        f'style="width:100%;height:{height}px;border:0" '
        f'srcdoc="{html.escape(render_page(data))}"></iframe>'
    )
