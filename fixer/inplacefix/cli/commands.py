"""The commands. Each imports what it needs when it runs, so that `--help` starts at once."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from inplacefix.cli import options as flags
from inplacefix.cli.options import ReportFormat
from inplacefix.cli.progress import TerminalProgress
from inplacefix.cli.terminal import show_markdown, tell, write_bytes
from inplacefix.errors import UsageError


def check(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH", parser=Path, help="Files, notebooks or folders; - is stdin. By default, this folder."),
    ] = None,
    assumed: flags.Assumed = False,
    show_unfollowed: Annotated[
        bool, Option("--show-unfollowed", help="List the calls that get a tensor and cannot be followed.")
    ] = False,
    add_ignore: Annotated[
        bool, Option("--add-ignore", help="Write a comment that suppresses each finding, in place of a report.")
    ] = False,
    exit_zero: Annotated[
        bool, Option("--exit-zero", "-e", help="Exit with status 0 even if there are findings.")
    ] = False,
    select: flags.Select = None,
    ignore: flags.Ignore = None,
    format: flags.Format = ReportFormat.TEXT,
    output: flags.Output = None,
    python: flags.Python = None,
    no_cache: flags.NoCache = False,
    force_exclude: flags.ForceExclude = False,
    stdin_filename: flags.StdinFilename = None,
) -> int:
    """Report the writes that break backward. Runs nothing."""
    from inplacefix.cli.inputs import open_workspace
    from inplacefix.cli.output import emit
    from inplacefix.pipeline.check import check
    from inplacefix.pipeline.ignoring import add_ignores
    from inplacefix.pipeline.options import Options
    from inplacefix.report.text import TextReport

    _refuse_together("stdin", Path("-") in (paths or ()) or stdin_filename, {"--add-ignore": add_ignore})
    workspace = open_workspace(paths or (), stdin_filename, force_exclude)
    options = Options(select or (), ignore or (), assumed, python=python, cache=not no_cache, verify=False)
    with TerminalProgress() as progress:
        report = (add_ignores if add_ignore else check)(workspace, options.over(workspace.settings), progress)

    def layout(text: TextReport) -> Iterable[str]:
        return text.leftovers() if add_ignore else text.with_next_step(paths or (), assumed, show_unfollowed)

    status = emit(report, workspace, format, output, layout=layout)
    return 0 if exit_zero else status


def apply(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH", parser=Path, help="Files, notebooks or folders; - filters stdin to stdout."),
    ],
    dry_run: Annotated[bool, Option("--dry-run", help="Print the patch on stdout and change nothing.")] = False,
    interactive: Annotated[bool, Option("--interactive", "-i", help="Ask before each repair.")] = False,
    choose: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            parser=str,
            autocompletion=flags.choice_names,
            help="Write this choice where a finding offers it. Repeatable.",
        ),
    ] = None,
    no_verify: Annotated[
        bool, Option("--no-verify", help="Run nothing; write only what analysis shows to be safe.")
    ] = False,
    require_verified: Annotated[
        bool, Option("--require-verified", help="Write only the repairs that a run has proved.")
    ] = False,
    all: Annotated[bool, Option("--all", help="Also rewrite harmless writes, as backward hooks need.")] = False,
    model: Annotated[
        str | None, Option(metavar="SPEC", parser=str, help="The model to test: 'pkg.mod:Net(3, width=8)'.")
    ] = None,
    input: Annotated[
        list[str] | None, Option(metavar="SPEC", parser=str, help="An input, such as 2x3x64x64. Repeatable.")
    ] = None,
    run: Annotated[
        str | None,
        Option(metavar="COMMAND", parser=str, help="Verify with this command or notebook: 'python train.py'."),
    ] = None,
    python: flags.Python = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None,
        Option(case_sensitive=False, help="Where to run. By default, CUDA if there is one."),
    ] = None,
    steps: flags.Steps = None,
    timeout: flags.Timeout = None,
    assumed: flags.Assumed = False,
    select: flags.Select = None,
    ignore: flags.Ignore = None,
    format: flags.Format = ReportFormat.TEXT,
    output: flags.Output = None,
    no_cache: flags.NoCache = False,
    force_exclude: flags.ForceExclude = False,
    stdin_filename: flags.StdinFilename = None,
) -> int:
    """Repair them, and prove by running that the code trains."""
    from inplacefix.cli.inputs import open_workspace
    from inplacefix.cli.interactive import review
    from inplacefix.cli.output import emit
    from inplacefix.pipeline.apply import Destination, apply
    from inplacefix.pipeline.options import Options
    from inplacefix.report.text import TextReport

    from_stdin = Path("-") in paths or stdin_filename is not None
    running = {"--require-verified": require_verified, "--model": model, "--input": input, "--run": run}
    _refuse_together("--no-verify", no_verify, running)
    _refuse_together("stdin", from_stdin, running | {"--interactive": interactive})
    _refuse_together("--run", run, {"--model": model, "--input": input})
    if interactive and not sys.stdin.isatty():
        raise UsageError("--interactive needs a terminal on stdin; --dry-run shows the repairs without one")

    workspace = open_workspace(paths, stdin_filename, force_exclude)
    options = Options(
        select=select or (),
        ignore=ignore or (),
        assumed=assumed,
        cache=not no_cache,
        python=python,
        device=device,
        steps=steps,
        timeout=timeout,
        verify=not (no_verify or from_stdin),
        require_verified=require_verified,
        all=all,
        model=model,
        inputs=input or (),
        run=run,
        choose=choose or (),
    ).over(workspace.settings)
    destination = Destination.PATCH if dry_run else Destination.STDOUT if from_stdin else Destination.FILES
    report, data = apply(workspace, options, destination, TerminalProgress(), review if interactive else None)
    write_bytes(data, sys.stdout)
    stream = sys.stdout if destination is Destination.FILES else sys.stderr
    layout = TextReport.closing if interactive and output is None else TextReport.lines  # the review showed the rest
    return emit(report, workspace, format, output, stream=stream, layout=layout)


def trace(
    command: Annotated[
        list[str], Argument(metavar="COMMAND", parser=str, help="Such as: -- python train.py; or a notebook.")
    ],
    steps: flags.Steps = None,
    timeout: flags.Timeout = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Do not show the command's own output.")] = False,
    python: flags.Python = None,
    select: flags.Select = None,
    ignore: flags.Ignore = None,
    format: flags.Format = ReportFormat.TEXT,
    output: flags.Output = None,
) -> int:
    """Run a training command, and name the writes that spoil backward."""
    from inplacefix.cli.inputs import open_workspace
    from inplacefix.cli.output import emit
    from inplacefix.pipeline.options import Options
    from inplacefix.pipeline.trace import trace
    from inplacefix.report.text import TextReport

    workspace = open_workspace([Path.cwd()])
    options = Options(select or (), ignore or (), python=python, steps=steps, timeout=timeout)
    echo = None if quiet else partial(write_bytes, stream=sys.stderr)  # stdout is the report's
    report, problem = trace(command, workspace, options.over(workspace.settings), tell, echo)
    status = emit(report, workspace, format, output, layout=TextReport.remarks if problem else TextReport.lines)
    if problem:
        raise UsageError(problem)
    return status


def explain(
    error_file: Annotated[
        Path, Argument(metavar="ERROR_FILE", parser=Path, help="A log, notebook or paste with the error; - is stdin.")
    ],
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH", parser=Path, help="The code that raised it. By default, this folder."),
    ] = None,
    select: flags.Select = None,
    ignore: flags.Ignore = None,
    format: flags.Format = ReportFormat.TEXT,
    output: flags.Output = None,
    python: flags.Python = None,
    no_cache: flags.NoCache = False,
) -> int:
    """From a pasted error to the likely lines, best first. Runs nothing."""
    from inplacefix.cli.inputs import open_error
    from inplacefix.cli.output import emit
    from inplacefix.pipeline.explain import explain, read_clues
    from inplacefix.pipeline.options import Options
    from inplacefix.report.text import TextReport
    from inplacefix.sources.workspace import Workspace

    with open_error(error_file, output) as (stream, name):
        clues = read_clues(stream, name)
    workspace = Workspace.discover(paths or ())
    options = Options(select or (), ignore or (), cache=not no_cache, python=python, verify=False)
    with TerminalProgress() as progress:
        report = explain(clues, workspace, options.over(workspace.settings), progress)
    emit(report, workspace, format, output, layout=TextReport.explanation)
    return 1  # located or not, the error is still to be repaired


def rule(
    code: Annotated[
        str | None, Argument(metavar="CODE", parser=str, autocompletion=flags.rule_codes, help="A rule's code or name.")
    ] = None,
) -> None:
    """List the rules, or explain one."""
    from inplacefix.sources.settings import suggestion
    from inplacefix_rules.catalog import RULES

    names = [known.name for known in RULES.values()]
    by_key = {key: known for known in RULES.values() for key in (known.code.lower(), known.name)}
    if code is None:
        for known in RULES.values():
            print(f"{known.code}  {known.name:{max(map(len, names))}}  {known.summary}")
    elif found := by_key.get(code.lower()):
        show_markdown(found.page)
    else:
        raise UsageError(f"unknown rule {code!r}; {suggestion(code, list(RULES) if code[-1:].isdigit() else names)}")


def lsp(stdio: Annotated[bool, Option("--stdio", hidden=True, help="Some editors always pass this.")] = False) -> int:
    """Serve diagnostics and quick-fixes to an editor. It talks on stdin and stdout."""
    from inplacefix.lsp.server import serve

    if sys.stdin.isatty():
        tell("This is a language server, for an editor to start. Ctrl-D ends it.")
    return serve()


def _refuse_together(name: str, given: object, others: Mapping[str, object]) -> None:
    for other, value in others.items():
        if given and value:
            raise UsageError(f"{name} cannot be combined with {other}")
