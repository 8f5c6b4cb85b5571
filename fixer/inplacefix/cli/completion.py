"""`--show-completion` and `--install-completion`. The scripts are click's."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

import click

from inplacefix.errors import UsageError

_SHELLS = ("bash", "zsh", "fish", "powershell")


def show(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        click.echo(_script(context, _current_shell()))
        context.exit()


def install(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if not wanted or context.resilient_parsing:
        return
    from platformdirs import user_data_path

    shell = _current_shell()
    if shell == "powershell":
        raise UsageError("in PowerShell, run: inplacefix --show-completion >> $PROFILE")
    if shell == "fish":
        path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "fish/completions/inplacefix.fish")
    else:
        path = user_data_path("inplacefix") / f"completion.{shell}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_script(context, shell) + "\n", "utf-8")
    if shell != "fish":  # which reads that folder by itself
        _load_at_start(shell, path)
    click.echo(f"Completion for {shell} is in {path}, and works in every new terminal.")
    context.exit()


def _load_at_start(shell: str, script: Path) -> None:
    home = os.environ.get("ZDOTDIR") if shell == "zsh" else None
    line = os.fsencode(f"source {shlex.quote(str(script))}")
    if shell == "zsh":
        line = b"(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }; " + line
    with open(Path(home or Path.home(), f".{shell}rc"), "ab+") as startup:
        startup.seek(0)
        if line not in startup.read():
            startup.write(b"\n" + line + b"\n")


def _current_shell() -> str:
    import shellingham

    try:
        name: str = shellingham.detect_shell()[0]
    except shellingham.ShellDetectionFailure:
        name = Path(os.environ.get("SHELL", "")).name
    name = "powershell" if name == "pwsh" else name
    if name not in _SHELLS:
        raise UsageError(f"there is no completion for {name or 'this shell'}, only for {', '.join(_SHELLS)}")
    return name


def _script(context: click.Context, shell: str) -> str:
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    return kind(context.command, {}, "inplacefix", "_INPLACEFIX_COMPLETE").source()
