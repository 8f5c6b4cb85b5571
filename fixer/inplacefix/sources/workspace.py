"""The files that a command works on, as read from disk or as edited in memory."""

from __future__ import annotations

import contextlib
import copy
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.findings import Skipped, TextEdit
from inplacefix.sources import roots
from inplacefix.sources.discovery import SUFFIXES, FileWalker, Patterns
from inplacefix.sources.settings import Settings
from inplacefix.sources.source_file import CONFIGURATION_SUFFIXES, SourceFile, UnreadableSource


class _Project:
    """What all edited versions of a workspace share."""

    def __init__(self, homes: set[Path], files: tuple[Path, ...], overlay: Mapping[Path, str | bytes]) -> None:
        self.overlay = overlay
        self._homes = homes
        self._walker = FileWalker()
        self._named = files
        self._reader: Callable[[Path], SourceFile] | None = None
        self._sources: dict[Path, SourceFile | str] = {}

    @cached_property
    def files(self) -> tuple[Path, ...]:
        outermost = [home for home in self._homes if self._homes.isdisjoint(home.parents) or not roots.is_shared(home)]
        return _in_order({*self._named, *(file for home in outermost for file in self._files_of(home))})

    @cached_property
    def ignored(self) -> tuple[Path, ...]:
        known, found = set(self.files), list[Path]()
        for path in self._walker.ignored:  # it grows as ignored folders are entered
            found += self._walker.files_under(path) if path.is_dir() else [path]
        return _in_order(set(found) - known)

    def source(self, path: Path) -> SourceFile:
        if path not in self._sources:
            try:
                self._sources[path] = self._reader(path) if self._reader else self._read(path)
            except UnreadableSource as error:
                self._sources[path] = error.reason
        source = self._sources[path]
        if isinstance(source, str):
            raise UnreadableSource(source)
        return source

    def reading(self, overlay: Mapping[Path, str | bytes], read: Callable[[Path], SourceFile]) -> _Project:
        project = _Project(self._homes, self._named, overlay)
        project.files, project._walker, project._reader = self.files, self._walker, read
        return project

    def _read(self, path: Path) -> SourceFile:
        content = self.overlay.get(path)
        if content is None:
            return SourceFile.read(path)
        return SourceFile.from_text(path, content) if isinstance(content, str) else SourceFile(path, content)

    def _files_of(self, home: Path) -> Iterator[Path]:
        if not roots.is_shared(home):
            yield from self._walker.files_under(home, enter_repositories=roots.is_marked(home))
            return
        # A script in the home folder brings along what it imports, and nothing else.
        pending = [file for file in self._named if file.parent == home]
        seen: set[str] = set()
        while pending:
            names = {module.split(".")[0] for module in roots.imported_modules(pending)} - seen
            seen |= names
            pending = [home / f"{name}.py" for name in names if os.path.isfile(home / f"{name}.py")]
            pending += [file for name in names for file in FileWalker().files_under(home / name)]
            yield from pending


class Workspace:
    """`files` are those to report on and edit; `project_files` are all in which imports and callers are sought."""

    def __init__(
        self,
        root: Path,
        files: tuple[Path, ...],
        walker: FileWalker,
        settings: Settings,
        project: _Project,
        named: Iterable[Path] = (),
    ) -> None:
        self.root = root
        self.files = files
        self.settings = settings
        self.changed: dict[Path, SourceFile] = {}
        self._walker = walker
        self._project = project
        self._named = frozenset(named)

    @classmethod
    def discover(
        cls,
        paths: Iterable[str | os.PathLike[str]],
        settings: Settings | None = None,
        overlay: Mapping[Path, str | bytes] | None = None,
        *,
        force_exclude: bool = False,
    ) -> Workspace:
        """`overlay` holds unsaved content. `force_exclude` applies the excludes to named files too."""
        overlay = {_real(path): content for path, content in (overlay or {}).items()}
        named = list(dict.fromkeys(_existing(path, overlay) for path in paths)) or [_real(".")]
        folders = {path if path.is_dir() else path.parent for path in named}
        ignores = FileWalker()
        homes = {roots.project_root(folder, ignores) for folder in folders}
        root = Path(os.path.commonpath(homes))
        settings = settings or Settings.find(Path(os.path.commonpath(folders)))
        base = settings.file.parent if settings.file else root
        walker = FileWalker(Patterns(base, settings.exclude) if settings.exclude else None)

        files = {path for path in overlay if path.suffix in SUFFIXES and not set(named).isdisjoint(path.parents)}
        for path in named:
            if not (force_exclude and walker.is_excluded(path, root)):
                files.update(walker.files_under(path) if path.is_dir() else [path])
        unique = _without_duplicate_links({file for file in files if file.suffix not in CONFIGURATION_SUFFIXES})
        return cls(root, unique, walker, settings, _Project(homes, unique, overlay), named)

    @classmethod
    def of_texts(cls, texts: Mapping[Path, str], files: tuple[Path, ...] = ()) -> Workspace:
        """Code that belongs to no project, such as that of live objects. `texts` may grow later."""
        return cls(Path.cwd(), files, FileWalker(), Settings(), _Project(set(), files, texts))

    @property
    def skipped(self) -> list[Skipped]:
        """What could not be reached, and the notebooks of which some cells cannot be read."""
        skipped = list(self._walker.skipped)
        for source in self.readable(path for path in self.files if path.suffix == ".ipynb"):
            if source.notebook and source.notebook.left_out:
                skipped.append(Skipped(source.path, source.notebook.left_out))
        return sorted(skipped, key=str)

    @property
    def ignored_imports(self) -> list[Path]:
        """What a .gitignore left out, though the project seems to import it."""
        if not self._walker.ignored:
            return []
        names = {name for module in roots.imported_modules(self.files) for name in module.split(".")}
        return sorted(path for path in self._walker.ignored if path.name.removesuffix(".py") in names)

    @property
    def project_files(self) -> tuple[Path, ...]:
        return self._project.files

    @property
    def ignored_files(self) -> tuple[Path, ...]:
        """What a .gitignore keeps out of `project_files`. It can call the project's code all the same."""
        return self._project.ignored

    @property
    def configuration_files(self) -> list[Path]:
        """The YAML and JSON files of the whole project."""
        return list(FileWalker(suffixes=CONFIGURATION_SUFFIXES).files_under(self.root))

    def is_given(self, path: Path) -> bool:
        """Whether a configuration file was named, or is in a named folder and neither excluded nor a link."""
        if path in self._named or self._named.isdisjoint(path.parents) or _real(path) != path:
            return path in self._named
        return not (self._walker.is_excluded(path, self.root) or self._walker.is_ignored(path))

    @property
    def overlay(self) -> Mapping[Path, str | bytes]:
        """The files whose content did not come from disk."""
        return self._project.overlay

    @property
    def import_roots(self) -> tuple[Path, ...]:
        """The folders that the project expects on `sys.path`, beside each script's own."""
        source_layout = [self.root / "src"] if os.path.isdir(self.root / "src") else []
        package_parent = [self.root.parent] if roots.is_package(self.root) else []
        return (self.root, *source_layout, *package_parent)

    def source(self, path: Path) -> SourceFile:
        """Any readable file, a dependency's too. Raises UnreadableSource."""
        return self.changed.get(path) or self._project.source(path)

    def readable(self, paths: Iterable[Path]) -> Iterator[SourceFile]:
        """Passes over the files that cannot be read; whoever wanted those reports them."""
        for path in paths:
            with contextlib.suppress(UnreadableSource):
                yield self.source(path)

    def with_buffers(self, overlay: Mapping[Path, str | bytes], read: Callable[[Path], SourceFile]) -> Workspace:
        """The same files at a later moment. `read` supplies each one, so an editor can keep them parsed."""
        later = copy.copy(self)
        later._project = self._project.reading(overlay, read)
        return later

    def with_edits(self, edits: Iterable[TextEdit]) -> Workspace:
        """An edited workspace, in memory. Raises UneditableSource."""
        by_path = defaultdict(list)
        for edit in edits:
            by_path[edit.path].append(edit)
        sources = self.changed | {path: self.source(path).with_edits(group) for path, group in by_path.items()}
        edited = copy.copy(self)
        edited.changed = {path: source for path, source in sources.items() if source.text != source.original.text}
        return edited


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))


def _existing(path: str | os.PathLike[str], overlay: Mapping[Path, object]) -> Path:
    real = _real(path)
    if real not in overlay:
        try:
            os.stat(path)
        except OSError as error:
            raise UsageError(f"{os.fspath(path)}: {(error.strerror or 'cannot be read').lower()}") from None
    return real


def _without_duplicate_links(files: set[Path]) -> tuple[Path, ...]:
    """A file that is also reached through a link is handled once, under its real name."""
    links = set(filter(os.path.islink, files))
    by_target = {_real(link): link for link in sorted(links, reverse=True)}
    return _in_order(files - links | {link for target, link in by_target.items() if target not in files})


def _in_order(files: set[Path]) -> tuple[Path, ...]:
    return tuple(sorted(files, key=lambda file: file.parts))  # as paths compare, but much faster
