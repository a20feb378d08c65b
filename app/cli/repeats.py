"""Refuse an option that is given twice, where Click would keep the last without a word."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup


class StrictGroup(TyperGroup):
    """A group of commands, none of which takes a single-valued option twice."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Return the command's name, the command and its arguments, after checking for repeats."""
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None and not isinstance(command, TyperGroup):
            _refuse_repeats(ctx, command, arguments)
        return name, command, arguments


def _refuse_repeats(ctx: Any, command: Any, arguments: list[str]) -> None:
    """Fail with a usage error if the arguments repeat an option that takes one value."""
    # Resilient parsing leaves every other mistake for Click to report in its usual way.
    lenient = command.make_context(command.name, list(arguments), ctx, resilient_parsing=True)
    _, _, options_in_order = command.make_parser(lenient).parse_args(list(arguments))
    for option, count in Counter(options_in_order).items():
        if count > 1 and not (option.multiple or option.is_flag):
            ctx.fail(f"{option.opts[0]} takes one value, and was given {count} times.")
