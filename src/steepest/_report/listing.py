"""The keys and the numbers of many fits as columns, and a heading for them."""

import itertools
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers
from steepest._fitted.positions import group_of_rows
from steepest._fitted.subject import Subject
from steepest._inputs.key import Key
from steepest._inputs.row_groups import GroupKeys
from steepest._report.descriptions import Targets
from steepest._report.table import T_STYLES, Style, Table, counted
from steepest._solvers.batch.solutions import Solutions


def as_records(groups: GroupKeys) -> Numbers:
    """The labels of one key, or a structured array of several."""
    if len(groups.names) == 1:
        return groups.keys[0].labels()
    columns = groups.labels()
    records = np.empty(groups.count, [(name, labels.dtype) for name, labels in columns.items()])
    for field, labels in zip(records.dtype.names or (), columns.values(), strict=True):
        records[field] = labels  # numpy renames a field that has no name
    return records


def rows_by_key(subject: Subject) -> dict[Any, Numbers]:
    if subject.rolling is None or subject.keys is None:
        return {}
    (bounds, order), columns = subject.rolling.grouping, [*subject.keys.labels().values()]
    rows = np.arange(bounds[-1]) if order is None else order.copy()
    keys = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
    runs = itertools.starmap(slice, itertools.pairwise(bounds))
    return {key: rows[run] for key, run in zip(keys, runs, strict=False)}  # less the keyless


def table(
    subject: Subject,
    found: Solutions,
    rank: Numbers,
    statistics: dict[str, Array],
    targets: Targets,
) -> Table:
    """The user's names are placed first, so that only ours may have to give way.

    Each of the statistics is shaped like `found.theta`, or like `found.r2`.
    """
    keys = _key_columns(subject)
    taken = {"target"} if not targets.is_one else set()

    def free(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    keys = {free(name): key for name, key in keys.items()}
    labels = {name: key.codes for name, key in keys.items()}
    if subject.rolling and (times := subject.rolling.times):
        labels[time := free(times.name)] = np.arange(len(times.values))
    places = {free(name): j for j, name in enumerate(subject.design.feature_names)}
    if subject.intercept:
        places = {free("intercept"): -1} | places
    if subject.rolling:
        labels = {free("row"): np.arange(subject.rolling.grouping.bounds[-1])} | labels
    columns = {name: found.theta[..., j].T for name, j in places.items()}
    styles: dict[str, Style] = {}
    for kind, values in statistics.items():
        if values.ndim == 2:
            columns[free(kind)] = values.T
            continue
        each = {free(f"{kind}({name})"): values[..., j].T for name, j in places.items()}
        columns |= each
        styles |= dict.fromkeys(each, T_STYLES[kind]) if kind in T_STYLES else {}
    columns |= {(r2 := free("r2")): found.r2.T, free("n_rows"): found.rows, free("rank"): rank}
    if subject.apart:
        columns = {name: values.reshape(subject.apart, -1) for name, values in columns.items()}
    copies = {name: values.copy() for name, values in (labels | columns).items()}
    listed = Table(targets.stack(copies), styles=styles | {r2: "share"})
    listed.update({name: key._replace(codes=listed[name]).column() for name, key in keys.items()})
    if subject.rolling and times:
        listed[time] = times._replace(values=times.values[listed[time]]).column()
    return listed


def _key_columns(subject: Subject) -> dict[str, Key]:
    """Each with a row for each fit."""
    if subject.keys is None:
        return {}
    keys = dict(zip(subject.keys.names, subject.keys.keys, strict=True))
    if subject.rolling is None:
        return keys
    groups = group_of_rows(subject.rolling.grouping)  # rows without a key form a last one
    return {
        name: k._replace(codes=np.append(k.codes, np.int32(-1))[groups]) for name, k in keys.items()
    }


def heading(subject: Subject, count: int, targets: Targets) -> str:
    named = ", ".join(targets.names) if targets.are_few else counted(targets.size, "target")
    text = f"{counted(count, 'fit')} of {named}"
    if subject.of_targets:
        text = f"{counted(count, 'fit')}, one for each target"
    if rolling := subject.rolling:
        if rolling.duration is not None:
            kind = "in windows" if rolling.half_life is None else "with a half-life"
            text += f" {kind} of {rolling.duration}"
        elif rolling.window is not None:
            text += f" in windows of {counted(rolling.window, 'row')}"
        elif rolling.half_life is not None:
            text += f" with a half-life of {rolling.half_life:g} rows"
        else:
            text += " in an expanding window"
    if subject.keys and not subject.of_targets:
        text += f", by {' and '.join(subject.keys.names)}"
    return f"{text}, with ridge {subject.ridge:g}" if subject.ridge else text
