"""`inplacefix apply`"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

from inplacefix.cli import options
from inplacefix.errors import UsageError


@click.command()
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    type=options.PATH,
    metavar="PATH...",
    help="Files, notebooks or folders; - filters stdin to stdout.",
)
@options.flag("--dry-run", help="Print the patch on stdout and change nothing.")
@options.flag("--interactive", "-i", help="Ask before each repair.")
@options.flag("--no-verify", help="Run nothing; write only what analysis shows to be safe.")
@options.flag("--require-verified", help="Write only the repairs that a run has proved.")
@options.flag("--all", "all_writes", help="Also rewrite harmless writes, as backward hooks need.")
@click.option("--model", metavar="SPEC", help="The model to test: 'pkg.mod:Net(3, width=8)'.")
@click.option("--input", "inputs", metavar="SPEC", multiple=True, help="An input, such as 2x3x64x64. Repeatable.")
@click.option("--run", metavar="COMMAND", help="Verify with this command: 'python train.py'.")
@options.python
@options.device
@options.steps
@options.timeout
@options.assumed
@options.reporting
@options.no_cache
@options.force_exclude
@options.stdin_filename
def apply(
    paths: Sequence[Path],
    dry_run: bool,
    interactive: bool,
    no_verify: bool,
    require_verified: bool,
    all_writes: bool,
    model: str | None,
    inputs: tuple[str, ...],
    run: str | None,
    python: Path | None,
    device: str | None,
    steps: int | None,
    timeout: float | None,
    assumed: bool,
    select: Sequence[str],
    ignore: Sequence[str],
    format: options.ReportFormat,
    output: Path | None,
    no_cache: bool,
    force_exclude: bool,
    stdin_filename: Path | None,
) -> int:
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
        inputs=inputs,
        run=run,
    )
    destination = Destination.PATCH if dry_run else Destination.STDOUT if from_stdin else Destination.FILES
    return repair_and_deliver(workspace, chosen, destination, interactive, format, output)


def _refuse_together(name: str, given: object, others: Mapping[str, object]) -> None:
    for other, value in others.items():
        if given and value:
            raise UsageError(f"{name} cannot be combined with {other}")
