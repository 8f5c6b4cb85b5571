"""`inplacefix apply`"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from inplacefix.cli import options
from inplacefix.errors import UsageError


def apply(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files, notebooks or folders; - filters stdin to stdout.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the patch on stdout and change nothing.")] = False,
    interactive: Annotated[bool, typer.Option("--interactive", "-i", help="Ask before each repair.")] = False,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Run nothing; write only what analysis shows to be safe.")
    ] = False,
    require_verified: Annotated[
        bool, typer.Option("--require-verified", help="Write only the repairs that a run has proved.")
    ] = False,
    all_writes: Annotated[
        bool, typer.Option("--all", help="Also rewrite harmless writes, as backward hooks need.")
    ] = False,
    model: Annotated[
        str | None, typer.Option("--model", metavar="SPEC", help="The model to test: 'pkg.mod:Net(3, width=8)'.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="SPEC", help="An input for it, such as 2x3x64x64. Repeatable."),
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="COMMAND", help="Verify with this command: 'python train.py'.")
    ] = None,
    python: options.Python = None,
    device: options.Device = None,
    steps: options.Steps = None,
    timeout: options.Timeout = None,
    assumed: options.Assumed = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    format: options.Format = options.ReportFormat.TEXT,
    output: options.Output = None,
    no_cache: options.NoCache = False,
    force_exclude: options.ForceExclude = False,
    stdin_filename: options.StdinFilename = None,
) -> None:
    """Repair them, and prove by running that the code trains."""
    from inplacefix.cli.applying import Destination, repair_and_deliver
    from inplacefix.cli.inputs import merged_options, open_workspace

    from_stdin = Path("-") in paths or stdin_filename is not None
    running = {"--require-verified": require_verified, "--model": model, "--input": inputs, "--run": run}
    _refuse_together("--no-verify", no_verify, running)
    _refuse_together("stdin", from_stdin, running | {"--interactive": interactive})
    _refuse_together("--run", run, {"--model": model, "--input": inputs})

    verify = not (no_verify or from_stdin)
    workspace = open_workspace(paths, stdin_filename, force_exclude)
    shared = merged_options(
        workspace.settings,
        select=select,
        ignore=ignore,
        assumed=assumed,
        no_cache=no_cache,
        python=python,
        device=device,
        steps=steps,
        timeout=timeout,
        runs=verify,
    )
    chosen = replace(
        shared,
        verify=verify,
        require_verified=require_verified,
        all=all_writes,
        model=model,
        inputs=tuple(inputs or ()),
        run=run,
    )
    destination = Destination.PATCH if dry_run else Destination.STDOUT if from_stdin else Destination.FILES
    raise typer.Exit(repair_and_deliver(workspace, chosen, destination, interactive, format, output))


def _refuse_together(name: str, given: object, others: Mapping[str, object]) -> None:
    for other, value in others.items():
        if given and value:
            raise UsageError(f"{name} cannot be combined with {other}")
