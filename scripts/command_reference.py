"""Rewrite the reference in docs/command-line.md from the commands' own help.

Run it as `python -m scripts.command_reference`.
"""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from typer.main import get_command

from demur.app.cli.main import cli
from demur.app.cli.shared_options import InputOptions

PAGE = Path(__file__).parent.parent / "docs" / "command-line.md"
MARK = "<!-- python -m scripts.command_reference writes the rest of this page. -->\n"
_FILE_OPTIONS = {field.name for field in fields(InputOptions)}


def page() -> str:
    commands = dict(_commands(get_command(cli), "demur"))
    shared = [one for one in commands["demur predict"].params if one.name in _FILE_OPTIONS]
    lines = [
        "",
        *(_entry(name, command) for name, command in commands.items()),
        "",
        "## File options",
        "",
        "These say how to read [a table or a waveform](files.md).",
        "",
        *(f"- `{option.opts[0]} {option.metavar}`: {option.help}" for option in shared),
    ]
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "".join(f"{line}\n" for line in lines)


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    children = getattr(command, "commands", {})
    if not children:
        yield name, command
    for word, child in children.items():
        if not child.hidden:
            yield from _commands(child, f"{name} {word}")


def _entry(name: str, command: Any) -> str:
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    options = [one for one in command.params if one not in arguments]
    shared = _FILE_OPTIONS if {one.name for one in options} >= _FILE_OPTIONS else set()
    flags = [
        f"`{'/'.join([one.opts[0], *one.secondary_opts])}`"
        for one in options
        if one.name not in shared
    ]
    if shared:
        flags.append("[file options](#file-options)")
    usage = " ".join([name, *map(_placeholder, arguments)])
    entry = f"- **`{usage}`** {' '.join(command.help.split())}"
    return f"{entry}\\\n  {', '.join(flags)}" if flags else entry


def _placeholder(argument: Any) -> str:
    word = (argument.metavar or argument.name.upper()).strip("[.]")
    word += "..." * (argument.nargs == -1)
    return word if argument.required else f"[{word}]"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
