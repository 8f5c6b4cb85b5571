"""Runs the models in which the static finder saw nothing, for writes that only a run can show."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from inplacefix.index.summary import Definition
from inplacefix.probe.smoke import vocabulary
from inplacefix.probe.wire.orders import Found, SearchGoal
from inplacefix.probe.wire.plans import Plan, Request
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.smoke.subjects import requests_for_class

DISCOVER = SearchGoal()
USUAL_BUDGET_S = 20.0
_GUESSING_S = 1.0
_ONE_GUESS_S = 8.0
_BORROWS_LAYERS = re.compile(r"pretrained|^(weights|torchvision|timm|models|hub|features|children)$")
_NEUTRAL = re.compile(r"[-\d.e\[\](), ]+|None|False|\{\}|device|torch\.float32|" + re.escape(vocabulary.CONFIG))


@dataclass
class Tally:
    failing: list[Found] = field(default_factory=list)
    tested: int = 0
    unrunnable: int = 0
    unreached: int = 0  # the time ran out first
    problem: str | None = None  # what stopped the user's own model


def own_models(bench: Bench) -> list[Definition]:
    return bench.catalogue.outline.models_in(bench.workspace.files)


def sweep_models(bench: Bench, covered: Collection[tuple[Path, str]], seconds: float) -> Tally:
    models = [each for each in own_models(bench) if (each.path, each.name) not in covered]
    models.sort(key=lambda each: (-_suspicion(each, bench), -len(each.lines)))
    tally, deadline = Tally(), math.inf
    tried: set[tuple[Path, str]] = set()
    ran: set[tuple[Path, str]] = set()  # alone, or as a part of another
    for model in models:
        if (model.path, model.name) in ran or time.monotonic() > deadline:
            continue
        request = requests_for_class(model.path, model.name, bench.catalogue)[0]
        found = bench.search(request, DISCOVER, _GUESSING_S, _ONE_GUESS_S)
        deadline = min(deadline, time.monotonic() + seconds)  # the first also waits for torch
        tried.add((model.path, model.name))
        ran |= {(model.path, model.name), *found.classes} if found.merit else set()
        if found.writes and not any(_doubtful_guesses(request, found.plan, bench)):
            tally.failing.append(found)
    wanted = {(each.path, each.name) for each in models}
    tally.tested, tally.unrunnable, tally.unreached = len(wanted & ran), len(tried - ran), len(wanted - ran - tried)
    return tally


def _suspicion(model: Definition, bench: Bench) -> int:
    """How likely it is to hide a write from the static finder. A subclass has its bases' code too."""
    parts = [model, *bench.catalogue.outline.bases_of(model)]
    names = {name for part in parts for name in part.names}
    signs = (
        (8, any(map(_BORROWS_LAYERS.search, names))),
        (4, any(part.cuts_layers for part in parts) or any(name.endswith("_hook") for name in names)),
        (2, any(part.sets_flag for part in parts)),
        (2, any(part.writes for part in parts)),
    )
    return sum(weight for weight, is_shown in signs if is_shown)


def _doubtful_guesses(request: Request, plan: Plan, bench: Bench) -> Iterator[str]:
    """A guessed size does no harm, but a guessed activation or mode can make a fault that the project never has."""
    for name, value in (*(plan.settings or {}).items(), *plan.fields.items()):
        is_the_projects = value in ((request.plan.settings or {}).get(name), *bench.catalogue.values.get(name, ())[:1])
        if not (is_the_projects or _NEUTRAL.fullmatch(value)):
            yield name
