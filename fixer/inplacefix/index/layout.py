"""Which file an import means: one of the project's, or a dependency's."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

# Large frameworks whose source costs much to follow and decides little.
_UNREAD_PACKAGES = frozenset({
    "torch", "einops", "transformers", "diffusers", "datasets", "accelerate", "deepspeed", "lightning",
    "lightning_fabric", "pytorch_lightning", "mmengine", "mmcv", "torchmetrics", "torch_geometric", "dgl", "peft",
    "hydra", "omegaconf", "yaml", "yacs", "easydict", "addict", "munch", "ml_collections", "gym", "gymnasium", "six",
    "typing_extensions", "click", "typer", "fire", "absl", "pydantic", "attr", "attrs", "triton", "opt_einsum",
})  # fmt: skip


def site_folders(python: Path | None, root: Path) -> tuple[Path, ...]:
    """Where the project's interpreter keeps its packages. It is never started to ask."""
    if python is not None:
        prefixes = [python.parent.parent, python.parent]
    else:
        active = [Path(value) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (value := os.environ.get(name))]
        prefixes = [*active, root / ".venv", root / "venv", Path(sys.prefix)]
    extra = [Path(entry).absolute() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    patterns = ("lib/python3*/site-packages", "Lib/site-packages")
    found = [folder for prefix in prefixes for pattern in patterns for folder in sorted(prefix.glob(pattern))]
    borrowed = [other for folder in found for other in _borrowed_by(folder)]
    return tuple(dict.fromkeys(Path(os.path.realpath(folder)) for folder in (*extra, *found, *borrowed)))


def _borrowed_by(folder: Path) -> list[Path]:
    """The packages of other environments that its `.pth` files add."""
    lines: list[str] = []
    for file in sorted(folder.glob("*.pth")):
        with contextlib.suppress(OSError, ValueError):
            lines += file.read_text(encoding="utf-8").splitlines()
    return [path for line in lines if (path := folder / line.rstrip()).name == "site-packages" and line.strip()]


class Layout:
    """A module's location is its `.py` file, or its folder if it is a package."""

    def __init__(self, files: Iterable[Path], sites: Sequence[Path]) -> None:
        self.files = frozenset(files)
        self._sites = sites
        self._children: dict[tuple[Path, str], Path | None] = {}

    def including(self, files: Collection[Path]) -> Layout:
        return Layout((*self.files, *files), self._sites) if files else self

    @cached_property
    def folders(self) -> frozenset[Path]:
        return frozenset(
            above for parent in {file.parent for file in self.files} for above in (parent, *parent.parents)
        )

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for location in (*sorted(self.folders), *sorted(file for file in self.files if file.suffix == ".py")):
            found.setdefault(location.name.removesuffix(".py"), []).append(location)
        return found

    def is_package(self, folder: Path) -> bool:
        return folder / "__init__.py" in self.files

    def child(self, folder: Path, name: str) -> Path | None:
        if (folder, name) not in self._children:
            self._children[folder, name] = self._child(folder, name) if name.isidentifier() else None
        return self._children[folder, name]

    def _child(self, folder: Path, name: str) -> Path | None:
        package, module = folder / name, folder / f"{name}.py"
        for location, marker in ((package, package / "__init__.py"), (module, module)):
            if marker in self.files or os.path.isfile(marker):
                return location
        return package if os.path.isdir(package) else None

    def descend(self, location: Path | None, names: Iterable[str]) -> Path | None:
        for name in names:
            location = location and self.child(location, name)
        return location

    def in_project(self, importer: Path, names: Sequence[str], is_well_known: bool) -> list[Path]:
        """The locations that the first name could mean, likeliest first.

        Research code edits `sys.path` freely, so any folder may be an import root, and the nearest one wins.
        """
        ranked = []
        for location in self._by_name.get(names[0], ()):
            root = location.parent
            is_above, in_package = root in importer.parents, self.is_package(root)
            is_plain_folder = location.suffix != ".py" and not self.is_package(location)
            if is_well_known and (in_package or not is_above or is_plain_folder):
                continue
            if (location != importer or names[1:]) and self.descend(location, names[1:]):
                shared = len(Path(os.path.commonpath((root, importer))).parts)
                ranked.append(((not is_above, in_package, -shared, is_plain_folder, len(root.parts)), location))
        return [location for _, location in sorted(ranked)]

    def installed(self, name: str, even_unread: bool = False) -> Path | None:
        if name in _UNREAD_PACKAGES and not even_unread:
            return None
        return next(filter(None, (self.child(site, name) for site in self._sites)), None)
