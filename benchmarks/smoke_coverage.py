"""Counts the `nn.Module` classes of a package on which the smoke test gets through forward and backward unaided."""

import argparse
from collections import Counter
from pathlib import Path

from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.smoke.subjects import requests_for_class
from inplacefix.verify.smoke.sweep import DISCOVER, own_models
from inplacefix.verify.trial import RunOptions

_GUESSING_S, _ONE_GUESS_S = 8.0, 12.0  # as much as the test of a finding gets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an unpacked wheel")
    parser.add_argument("--python", type=Path, help="an interpreter that has the package's dependencies")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every N-th class")
    parser.add_argument("--start", type=int, default=0, metavar="N", help="and start with this one")
    options = parser.parse_args()
    bench = Bench(Workspace.discover([options.folder]), RunOptions(options.python, "cpu"))
    tally: Counter[bool] = Counter()
    try:
        models = sorted(own_models(bench), key=lambda each: (each.path, each.name))
        for model in models[options.start :: options.every]:
            for request in requests_for_class(model.path, model.name, bench.catalogue):
                found = bench.search(request, DISCOVER, _GUESSING_S, _ONE_GUESS_S)
                if found.merit:
                    break
            tally[bool(found.merit)] += 1
            if not found.merit:
                print(f"{model.path.name} {found.plan}: {found.error}", flush=True)
    finally:
        bench.close()
    print(f"ran {tally[True]} of {tally.total()} classes: {tally[True] / tally.total():.1%}")


if __name__ == "__main__":
    main()
