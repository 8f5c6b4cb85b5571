"""`inplacefix rule`"""

import sys

import click

from inplacefix.cli import options
from inplacefix.errors import UsageError


@click.command()
@click.argument("code", required=False, shell_complete=options.rule_codes, help="A rule's code or name.")
def rule(code: str | None) -> None:
    """List the rules, or explain one."""
    from inplacefix.sources.settings import suggestion
    from inplacefix_rules.catalog import RULES

    if code is None:
        width = max(len(known.name) for known in RULES.values())
        for known in RULES.values():
            print(f"{known.code}  {known.name:{width}}  {known.summary}")
        return
    by_key = {key: known for known in RULES.values() for key in (known.code.lower(), known.name)}
    if (found := by_key.get(code.lower())) is None:
        names = [known.name for known in RULES.values()]
        raise UsageError(f"unknown rule {code!r}; {suggestion(code, list(RULES) if code[-1:].isdigit() else names)}")
    _show_markdown(found.page)


def _show_markdown(page: str) -> None:
    if not sys.stdout.isatty():
        print(page)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    from inplacefix.cli.terminal import has_colour, width_of

    markdown = Markdown(page, code_theme="ansi_dark", inline_code_theme="ansi_dark")
    Console(color_system="auto" if has_colour(sys.stdout) else None, width=width_of(sys.stdout)).print(markdown)
