"""Fill one of the reports' templates, and write it to a file."""

import os
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.app.formatting import certified, counted, figure, percent, span, why_above_certified
from demur.core.files import write_whole


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    """Render `template` with these values, and write it to `path`, whole or not at all."""
    environment = Environment(
        loader=PackageLoader("demur.app.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"percent": percent, "figure": figure, "span": span}
    environment.globals |= {"certified": certified, "counted": counted, "figure": figure}
    environment.globals["why_above_certified"] = why_above_certified
    with write_whole(path) as draft:
        draft.write_text(environment.get_template(template).render(**values), encoding="utf-8")
