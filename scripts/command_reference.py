"""Rewrite the reference in docs/command-line.md from the commands' own help.

Run it as `python -m scripts.command_reference`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

from demur.app.cli.main import cli

PAGE = Path(__file__).parent.parent / "docs" / "command-line.md"
MARK = "<!-- python -m scripts.command_reference writes the rest of this page. -->\n"


def page() -> str:
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "".join(f"{line}\n" for line in _sections(get_command(cli), "demur"))


def _sections(command: Any, name: str) -> Iterator[str]:
    children = getattr(command, "commands", {})
    if not children or command.invoke_without_command:
        yield from _section(command, name)
    for word, child in children.items():
        if not child.hidden:
            yield from _sections(child, f"{name} {word}")


def _section(command: Any, name: str) -> Iterator[str]:
    context = Context(command)
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    usage = "".join(f" {_placeholder(argument)}" for argument in arguments)
    yield from ("", f"### `{name}{usage}`", "", " ".join((command.help or "").split()))
    rows = []
    for parameter in command.params:
        record = parameter.get_help_record(context)
        if record and (parameter.help or parameter not in arguments):
            spelling = _placeholder(parameter) if parameter in arguments else record[0]
            meaning = " ".join(record[1].split())
            meaning = meaning.removesuffix(" [required]") if parameter in arguments else meaning
            cells = (f"`{spelling}`", meaning)
            rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    if rows:
        yield from ("", "| argument or option | meaning |", "|---|---|", *rows)


def _placeholder(argument: Any) -> str:
    word = (argument.metavar or argument.name.upper()).strip("[.]")
    word += "..." * (argument.nargs == -1)
    return word if argument.required else f"[{word}]"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
