"""Checks one open file, at a glance or with all the code that reaches it. Used by the analysis thread alone."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import accumulate
from pathlib import Path

from inplacefix.analysis.finder import Cancelled
from inplacefix.errors import UsageError
from inplacefix.lsp import disk
from inplacefix.lsp.documents import Document
from inplacefix.lsp.projects import Projects, Snapshot, settings_stamps
from inplacefix.pipeline.editor import FileFindings
from inplacefix.pipeline.options import Options
from inplacefix.sources.settings import Settings

_QUICK_BYTES = 60_000  # a project of this size is followed in full between two keystrokes


class Reach(Enum):
    """Whether a write is harmful can depend on its callers, but following them all is too slow for a keystroke."""

    USUAL = auto()  # a glance, unless the project is small, or the full analysis is known to matter
    PROJECT = auto()


@dataclass(frozen=True)
class Analysed:
    """A file's findings, with the text in which they were found."""

    snapshot: Snapshot
    file: FileFindings


@dataclass(frozen=True)
class Check:
    """The result of checking one file."""

    path: Path
    stamps: dict[Path, disk.Stamp]  # of the files that it depends on
    analysed: Analysed | None = None  # None for a file that is excluded or has never parsed
    problem: str | None = None
    callers_matter: bool = False

    @property
    def is_complete(self) -> bool:
        return self.analysed is None or not self.analysed.file.is_glance


class Checker:
    def __init__(self, python: Path | None) -> None:
        self._python = python
        self._projects = Projects()

    def options(self, settings: Settings, verify: bool) -> Options:
        """The project's own choice of interpreter wins over the editor's."""
        return Options(cache=False, verify=verify).over(replace(settings, python=settings.python or self._python))

    def check(
        self,
        path: Path,
        documents: Mapping[Path, Document],
        listing: int,
        previous: Check | None,
        reach: Reach,
        abandoned: Callable[[], bool],
    ) -> Check | None:
        """None if it was abandoned. A failure becomes the check's `problem`."""
        stamps = settings_stamps(path)
        try:
            snapshot = self._projects.snapshot(path, documents, listing)
            return self._analyse(path, snapshot, previous, reach, abandoned) if snapshot else Check(path, stamps)
        except Cancelled:
            return None
        except UsageError as error:
            return Check(path, stamps, problem=str(error))
        except Exception:
            traceback.print_exc()
            return Check(path, stamps, problem=f"{path.name} was not checked, owing to a bug; the server's log has it")

    def _analyse(
        self, path: Path, snapshot: Snapshot, previous: Check | None, reach: Reach, abandoned: Callable[[], bool]
    ) -> Check | None:
        matter = previous is not None and previous.callers_matter
        is_glance = not (matter or reach is Reach.PROJECT or _is_small(snapshot))
        earlier = previous.analysed if previous and reach is Reach.PROJECT else None
        options = self.options(snapshot.workspace.settings, verify=False)
        analysed = Analysed(snapshot, FileFindings(snapshot.workspace, options, path, is_glance, abandoned))
        if reach is Reach.PROJECT and previous:
            matter = matter or _places(analysed) != _places(earlier)
        return Check(path, snapshot.stamps, analysed, callers_matter=matter)


def _is_small(snapshot: Snapshot) -> bool:
    sizes = (stamp[1] for stamp in map(disk.stamp, snapshot.workspace.files) if stamp)
    return all(total <= _QUICK_BYTES for total in accumulate(sizes))


def _places(analysed: Analysed | None) -> set[object]:
    return {(finding.write.at, finding.write.flag_at) for finding in analysed.file.findings} if analysed else set()
