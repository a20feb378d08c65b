"""Write docs/python-reference.md from the docstrings of the names that `demur` exports.

Run it as `python -m scripts.python_reference`.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import demur

PAGE = Path(__file__).parent.parent / "docs" / "python-reference.md"
_INTRODUCTION = """# Python reference

<!-- python -m scripts.python_reference writes this page from the docstrings. -->

Each of these names is imported from `demur`, and `help()` shows the same text.
[Python](python.md) shows how they work together. The examples of a method continue those of its
class."""
_SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_LISTING_SECTIONS = ("Parameters", "Attributes", "Returns", "Raises", "Warns", "Yields")
# A user gets a model from training or from a file, and never calls its constructor.
_NOT_CONSTRUCTED = ("Model", "DemurError", "DependenceWarning")


def page() -> str:
    """Return the whole page."""
    contents = [f"- {_link(name)}: {_summary(getattr(demur, name))}" for name in demur.__all__]
    parts = [_INTRODUCTION, "\n".join(contents)]
    first_names: dict[Any, str] = {}  # a method that several classes inherit is described once
    for name in demur.__all__:
        exported = getattr(demur, name)
        parts += _entry("##", name, exported)
        inherited = []
        for method_name, method in _methods_for_users(exported):
            title = f"{name}.{method_name}"
            if first_names.setdefault(method, title) == title:
                parts += _entry("###", title, method)
            else:
                inherited.append(_link(first_names[method]))
        if inherited:
            parts.append(f"`{name}` also has {', '.join(inherited)}.")
    return "\n\n".join(parts) + "\n"


def _methods_for_users(exported: Any) -> list[tuple[str, Any]]:
    """Return a class's methods that have an example. The others serve the rest of demur."""
    if not inspect.isclass(exported):
        return []
    return [
        (name, method)
        for name, method in inspect.getmembers(exported, inspect.isfunction)
        if method.__module__.startswith("demur.") and not name.startswith("_")
        if ">>>" in (inspect.getdoc(method) or "")
    ]


def _link(title: str) -> str:
    """Return a link to the heading of a name."""
    return f"[`{title}`](#{title.lower().replace('.', '')})"


def _summary(documented: Any) -> str:
    """Return the first line of a docstring."""
    return (inspect.getdoc(documented) or "").splitlines()[0]


def _entry(heading: str, title: str, documented: Any) -> Iterator[str]:
    """Yield the paragraphs on one name: its heading, its signature and its docstring."""
    yield f"{heading} {title}"
    if title not in _NOT_CONSTRUCTED:
        yield f"`{title.rpartition('.')[2]}{_signature(documented)}`"
    description, *sections = _SECTION_HEADING.split(inspect.getdoc(documented) or "")
    yield from _paragraphs(description)
    for section, body in zip(sections[::2], sections[1::2], strict=True):
        if section in _LISTING_SECTIONS:
            yield f"**{section}**"
            yield "\n".join(map(_list_item, re.split(r"\n(?=\S)", body.strip())))
        else:
            yield from _paragraphs(body)


def _signature(function: Any) -> str:
    """Return the parameters with their defaults. Their types are in the docstring, in words."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    return str(inspect.Signature(parameters))


def _paragraphs(text: str) -> Iterator[str]:
    """Yield the paragraphs of a text, with each example as a block of code."""
    for paragraph in filter(None, text.strip().split("\n\n")):
        prose, prompt, example = paragraph.partition(">>>")
        if prose.strip():
            yield prose.strip()
        if prompt:
            yield f"```pycon\n{prompt}{example}\n```"


def _list_item(entry: str) -> str:
    """Turn an entry such as "name : type", with its indented description, into a bullet."""
    first_line, _, description = entry.partition("\n")
    name, _, kind = first_line.partition(" : ")
    item = f"- `{name}` ({kind})" if kind else f"- `{name}`"
    if description.strip():
        item += f": {' '.join(description.split())}"
    return textwrap.fill(item, 100, subsequent_indent="  ", break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
