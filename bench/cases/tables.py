"""Tables as users bring them, each beside the same call on the plain numbers."""

from collections.abc import Iterator
from dataclasses import replace

from bench import ours
from bench.case import Case, Contender, Yardstick
from bench.data import Problem, Spec

NUMBERS = Spec(2_000_000, 8, "pandas", correlation="none", scaled=False)
CONTAINERS = ("C", "F", "pandas", "polars")


def on_clean_numbers(call: Contender, within: float) -> Yardstick:
    """The same call, without the gaps and the weights."""
    return Yardstick(
        "clean numbers",
        lambda p: call(Problem(replace(p.spec, gaps=0, weighted=False))),
        within=within,
    )


def gaps_and_weights() -> Iterator[Case]:
    calls = {"fit": ours.fit(), "predict": ours.predict, "stream": ours.stream}
    for container in CONTAINERS:
        gaps = replace(NUMBERS, container=container, gaps=0.02)
        for name, call in calls.items():
            yield Case(f"gaps.{name}.{container}", gaps, call, [on_clean_numbers(call, 2)])
        weighted = replace(NUMBERS, container=container, weighted=True)
        for name in ("fit", "stream"):
            clean = on_clean_numbers(calls[name], 1.5)
            yield Case(f"weights.{name}.{container}", weighted, calls[name], [clean])


CASES = [
    replace(case, name=f"table.{case.name}") for kind in (gaps_and_weights,) for case in kind()
]
