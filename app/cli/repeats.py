"""Refuse an option that is given twice, where Click would keep the last without a word."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup


class StrictGroup(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        _, command, rest = resolved = super().resolve_command(ctx, args)
        if command is not None and not isinstance(command, TyperGroup):
            quiet = command.make_context(command.name, list(rest), ctx, resilient_parsing=True)
            given: list[Any] = command.make_parser(quiet).parse_args(list(rest))[2]
            for option, count in Counter(given).items():
                if count > 1 and not (option.multiple or option.is_flag):
                    ctx.fail(f"{option.opts[0]} takes one value, and was given {count} times.")
        return resolved
