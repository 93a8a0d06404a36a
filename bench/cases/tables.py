"""Tables as users bring them, each beside the same call on the plain numbers."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import steepest
from bench import ours
from bench.case import Call, Case, Contender, Yardstick
from bench.data import PLAIN, Problem, Spec

NUMBERS = Spec(2_000_000, 8, "pandas", **PLAIN)
CONTAINERS = ("C", "F", "pandas", "polars")
CHUNK_ROWS = 1 << 17
# How a category is held, and how many times as long as the numbers alone its fit may take.
LABELS = {"categorical": 2.5, "pandas": 5, "polars": 5, "arrow": 5, "objects": 10}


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


def _in_chunks(call: Contender, library: str) -> Contender:
    """On a table as a Parquet file gives it, with nulls for its gaps."""

    def prepare(p: Problem) -> Call:
        import polars as pl
        import pyarrow as pa

        chunked = copy(p)
        chunked.X = pa.Table.from_batches(pa.table(p.X).to_batches(CHUNK_ROWS))
        if library == "polars":
            chunked.X = pl.from_arrow(chunked.X, rechunk=False)
        return call(chunked)

    return prepare


def chunks_and_nulls() -> Iterator[Case]:
    for library in ("arrow", "polars"):
        for name, call in {"fit": ours.fit(), "predict": ours.predict}.items():
            chunked, clean = _in_chunks(call, library), [on_clean_numbers(call, 2)]
            yield Case(f"chunks.{name}.{library}", NUMBERS, chunked, clean)
            yield Case(f"nulls.{name}.{library}", replace(NUMBERS, gaps=0.02), chunked, clean)


def _with_labels(p: Problem, kind: str) -> Problem:
    """The same problem, with its category as text in one of `LABELS`."""
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    names = [f"town {level}" for level in range(p.spec.levels[0])]
    labelled = copy(p)
    labelled.X = p.X.assign(g0=pd.Categorical.from_codes(p.codes[0], names))
    if kind == "objects":
        labelled.X = labelled.X.astype({"g0": object})
    elif kind != "categorical":
        labelled.X = labelled.X.astype({"g0": "string[pyarrow]"})
    if kind in ("polars", "arrow"):
        labelled.X = (pl.from_pandas if kind == "polars" else pa.table)(labelled.X)
    return labelled


def _by_category(p: Problem) -> Call:
    return Call(partial(steepest.fit_groups, p.X, p.y, by="g0"), lambda fits: fits.coef[..., 0])


def _labelled(call: Contender, kind: str) -> Contender:
    return lambda p: call(_with_labels(p, kind))


def _on_numbers_alone(call: Contender, within: float | None) -> Yardstick:
    return Yardstick(
        "numbers alone", lambda p: call(Problem(replace(p.spec, levels=()))), within=within
    )


def text_and_categories() -> Iterator[Case]:
    spec = replace(NUMBERS, levels=(200,))
    for kind, within in LABELS.items():
        for name, call in {"fit": ours.fit(), "predict": ours.predict}.items():
            alone = _on_numbers_alone(call, within if name == "fit" else None)
            yield Case(f"text.{name}.{kind}", spec, _labelled(call, kind), [alone])
        by_integers = Yardstick("a categorical of integers", _by_category)
        yield Case(f"text.groups.{kind}", spec, _labelled(_by_category, kind), [by_integers])
    alone = _on_numbers_alone(ours.stream, None)
    yield Case(
        "text.stream", replace(spec, levels=(50,)), _labelled(ours.stream, "polars"), [alone]
    )


CASES = [
    replace(case, name=f"table.{case.name}")
    for kind in (gaps_and_weights, chunks_and_nulls, text_and_categories)
    for case in kind()
]
