"""Every case, by name. A case of the sweep is named `sweep.SEED.NUMBER`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

from bench.case import Case
from bench.cases import cliffs, curves, page, sources, sweep, tables, targets

KINDS = page, cliffs, tables, sources, targets, curves
NAMED = {case.name: case for kind in KINDS for case in kind.CASES}
GROUPS = {"page": [case.name for case in page.CASES]}
DRAWN = re.compile(r"sweep\.(\d+)\.(\d+)(\..*)?")


def named(name: str, changes: Mapping[str, Any] | None = None) -> Case:
    """Return a case, with these fields of its data changed."""
    drawn = DRAWN.fullmatch(name)
    case = sweep.draw(int(drawn[1]), int(drawn[2])) if drawn else NAMED[name]
    return replace(case, data=replace(case.data, **changes or {}))


def matching(patterns: Iterable[str]) -> list[str]:
    names = []
    for pattern in patterns:
        found = GROUPS.get(pattern) or [name for name in NAMED if fnmatch(name, pattern)]
        if not found and not DRAWN.fullmatch(pattern):
            raise SystemExit(f"No case matches {pattern!r}. `python -m bench list` names them.")
        names += found or [pattern]
    return list(dict.fromkeys(names))
