"""The page's HTML: with its scripts inside, and in a report its data and the charting library too."""

import base64
import secrets
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from pydantic_core import to_json

from ..warehouse.query.choices import AXIS_LABELS
from ..warehouse.version import VERSION
from .chart_style import PALETTE

ASSETS = Path(__file__).parent / "assets"


def plotly_path() -> Path:
    """Found without importing plotly, which is slow."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def as_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def live_page(token: str) -> str:
    return _render(plotly_url=f"assets/plotly.js?token={quote(token)}")


def frozen_page(data: dict[str, Any], run_names: list[str]) -> bytes:
    frozen = htmlsafe_json_dumps(data, dumps=lambda value: as_json(value).decode())
    plotly = plotly_path().read_text("utf-8")
    return _render(frozen=frozen, plotly=plotly, run_names=run_names).encode(errors="replace")


def _inlined(module: Path) -> str:
    """The module as an address. The last line names it in the browser's debugger."""
    code = module.read_bytes() + f"//# sourceURL={module.name}".encode()
    return f"data:text/javascript;base64,{base64.b64encode(code).decode()}"


def _render(**parts: Any) -> str:
    modules = {f"runlake/{path.stem}": _inlined(path) for path in sorted((ASSETS / "js").glob("*.js"))}
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS), autoescape=True)
    return environment.get_template("page.html").render(
        modules=modules,
        constants={"palette": PALETTE, "axes": AXIS_LABELS, "version": VERSION},
        style="".join(path.read_text("utf-8") for path in sorted((ASSETS / "css").glob("*.css"))),
        nonce=secrets.token_urlsafe(),
        **parts,
    )
