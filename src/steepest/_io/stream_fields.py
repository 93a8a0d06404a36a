"""The fields of an accumulator, and of a `Gram`, which an estimator may hold alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array
from steepest._inputs.gaps import Gaps
from steepest._inputs.schema import Column, DesignSettings, Schema
from steepest._io.declarations import (
    COUNT,
    FLAG,
    INDEXES,
    TEXT,
    TEXTS,
    Floats,
    Form,
    Value,
    check_arrays,
    check_below,
    index,
    list_of,
    optional,
    read_arrays,
    read_values,
    require,
    typed,
    write_arrays,
    write_values,
)
from steepest._io.design_fields import (
    SPELLING,
    TERMS,
    are_distinct,
    check_design,
    check_names,
    check_terms_within,
    check_width,
    target_count,
)
from steepest._io.fields import Fields, Header, Section
from steepest._io.model_fields import COLUMN_MEANS
from steepest._io.stack_fields import (
    check_groups,
    groups_fields,
    read_groups_part,
    read_stack,
    stack_fields,
)
from steepest._jobs.fitting import FitPart
from steepest._jobs.grouping import GroupsPart
from steepest._jobs.stream_state import Grams, StreamState, Variables
from steepest._solvers.gram import Gram
from steepest._solvers.gram_stack import GramStack

_GRAM_VALUES = (
    Value("rows", COUNT),
    Value("root", FLAG, "is_root"),
)
_GRAM_ARRAYS = (
    Floats("weight", "", "weight", "positive"),
    Floats("mean_high", "p+k", "shift", "finite"),
    Floats("mean_low", "p+k", "offset", "finite"),
    Floats("matrix", "p, p+k", "matrix", "finite"),
    Floats("corner", "k"),
    Floats("heaviest", "", "heaviest", "positive"),
    Floats("log_weights", ""),
)
# What a Gram alone has in place of a stream's schema and noise.
_LONE_VALUES = (
    Value("kind", TEXT, lambda gram: "gram"),
    Value("width", COUNT, lambda gram: gram.features),
    Value("target_shape", INDEXES, lambda gram: [len(gram.corner)]),
)
_LONE_NOISE = Floats("noise", "p", lambda gram: np.full(gram.features, gram.eps))


def gram_fields(gram: Gram) -> Fields:
    header = write_values(_GRAM_VALUES + _LONE_VALUES, gram)
    return Fields(header, write_arrays((*_GRAM_ARRAYS, _LONE_NOISE), gram))


def read_gram(fields: Fields) -> Gram:
    derived = read_values(_LONE_VALUES, fields.header)["derived"]
    p, k = derived["width"], target_count(derived["target_shape"])
    return _gram(fields, p, k, _LONE_NOISE.read(fields, {"p": p}))


def _gram(fields: Fields, p: int, k: int, noise: Array | float = 0.0) -> Gram:
    parts = read_values(_GRAM_VALUES, fields.header)
    read_arrays(_GRAM_ARRAYS, fields, {"p": p, "k": k, "p+k": p + k}, parts)
    return Gram(features=p, eps=noise, **parts[""])


class _Accumulated(NamedTuple):
    settings: DesignSettings
    state: FitPart | GroupsPart
    by: tuple[str, ...]


def _rows(whole: _Accumulated) -> int:
    if isinstance(state := whole.state, GroupsPart):
        return state.rows
    return 0 if state.stream is None else state.stream.gram.rows


def _inputs(schema: Schema) -> list[Header]:
    pairs = zip(schema.positions, schema.columns, strict=True)
    return [{"position": j} | write_values(_COLUMN, column) for j, column in pairs]


def _input(saved: Header) -> tuple[int, Column]:
    return index(saved["position"]), Column(**read_values(_COLUMN, saved)[""])


def _gap(saved: Any) -> tuple[str, int]:
    label, count = saved
    return typed(label, str), index(count)


_AS_GIVEN = Form(lambda value: value)  # `DesignSettings.checked` judges it
_ASKED_TERM = Form(dict, lambda term: list(term.items()))
_COLUMN = (
    Value("levels", optional(TEXTS)),
    Value("order", TEXTS),
    Value("declared", FLAG),
    Value("boolean", FLAG),
    Value("is_target", FLAG),
)

# The places are in an `_Accumulated`. One that has rows goes on with the Gram and the schema.
_VALUES = (
    Value("degree", _AS_GIVEN, "settings.degree"),
    Value("asked_terms", optional(list_of(_ASKED_TERM)), "settings.terms"),
    Value("intercept", _AS_GIVEN, "settings.intercept"),
    Value("missing", _AS_GIVEN, "settings.missing"),
    Value("formula", optional(TEXT), "settings.formula", older=None),
    Value("by", TEXTS, older=[]),
    Value("rows", COUNT, _rows),
    Value("dropped", COUNT, "state.gaps.rows"),
    Value("gaps", list_of(Form(_gap)), "state.gaps.counts", older=[]),
)
_SCHEMA = (
    Value("names", optional(TEXTS)),
    Value("width", COUNT),
    Value("inputs", list_of(Form(_input)), _inputs),
    Value("chosen", TERMS),
    Value("terms", TERMS, "stored.terms"),
    Value("target_names", optional(TEXTS)),
    Value("target_shape", INDEXES),
    Value("spelling", SPELLING, older=None),
)
_STREAM_VALUES = (Value("column_means", COLUMN_MEANS, "means", older=[]),)


def _stream_arrays(shifted: str) -> tuple[Floats, ...]:
    return (
        Floats("noise", "inputs", "noise", "finite"),
        Floats("input_mean", shifted, "variables?.mean", "finite"),
        Floats("input_deviation", shifted, "variables?.deviation", "finite"),
        Floats("scale", shifted, "variables?.scale", "positive"),
        Floats("shift", shifted, "variables?.shift", "finite"),
    )


# The places are in a `StreamState`. Its inputs are "shifted" only if it has terms.
_STREAM, _STREAM_BY_KEY = _stream_arrays("shifted"), _stream_arrays("g, shifted")


def accumulator_fields(
    settings: DesignSettings, state: FitPart | GroupsPart, by: tuple[str, ...]
) -> Fields:
    header = {"kind": "accumulator"} | write_values(_VALUES, _Accumulated(settings, state, by))
    sections: list[Section] = [(header, {})]
    if isinstance(state, GroupsPart):
        state = state.merged()
        sections.append(groups_fields(state))
        for layer in state.layers:
            sections += [stack_fields(layer.gram), _stream_fields(layer)]
    elif state.stream is not None:
        gram = state.stream.gram
        sections.append((write_values(_GRAM_VALUES, gram), write_arrays(_GRAM_ARRAYS, gram)))
        sections.append(_stream_fields(state.stream))
    headers, arrays = zip(*sections, strict=True)
    return Fields(reduce(or_, headers), reduce(or_, arrays))


def _stream_fields(stream: StreamState[Grams]) -> Section:
    """All but its Grams."""
    header = write_values(_SCHEMA, stream.schema) | write_values(_STREAM_VALUES, stream)
    return header, write_arrays(_STREAM, stream)


def read_accumulator(fields: Fields) -> _Accumulated:
    parts = read_values(_VALUES, fields.header, fields.is_old)
    formula = parts["settings"].pop("formula")
    settings = DesignSettings.checked(**parts["settings"])._replace(formula=formula)
    by, has_rows, gaps = parts[""]["by"], parts["derived"]["rows"] > 0, Gaps(**parts["gaps"])
    if not by:
        stream = _stream_state(fields, settings, _gram) if has_rows else None
        return _Accumulated(settings, FitPart(stream, gaps), by)
    part = replace(read_groups_part(fields), gaps=gaps)
    if has_rows:
        layer = _stream_state(fields, settings, read_stack)
        part = replace(part, schema=layer.schema, layers=(layer,))
    return _Accumulated(settings, part, by)


def _stream_state(
    fields: Fields, settings: DesignSettings, read_grams: Callable[[Fields, int, int], Grams]
) -> StreamState[Grams]:
    schema = _schema(fields, settings)
    n, has_terms = len(schema.columns), schema.stored.terms is not None
    p, k = len(schema.stored.feature_names), target_count(schema.target_shape)
    grams = read_grams(fields, p, k)
    arrays, g = (_STREAM_BY_KEY, len(grams.rows)) if isinstance(grams, GramStack) else (_STREAM, 1)
    sizes = {"inputs": n, "shifted": n if has_terms else None, "g": g}
    parts = read_values(_STREAM_VALUES, fields.header, fields.is_old)
    read_arrays(arrays, fields, sizes, parts)
    return StreamState(
        schema=schema,
        gram=grams,  # without the noise, which the state keeps
        variables=Variables(**parts["variables"]) if has_terms else None,
        **parts[""],
    )


def _schema(fields: Fields, settings: DesignSettings) -> Schema:
    parts = read_values(_SCHEMA, fields.header, fields.is_old)
    inputs, width, chosen = parts["derived"]["inputs"], parts[""]["width"], parts[""].pop("chosen")
    positions = [j for j, _ in inputs]
    if chosen is None:
        check_width(width, len(parts[""]["names"] or inputs))  # a key has a name, and is no input
    check_below(width, positions)
    require(are_distinct(positions), "two inputs have one position")
    check_terms_within(chosen or (), len(inputs))
    schema = Schema(
        settings=settings,
        positions=range(width) if chosen is None and len(inputs) == width else positions,
        chosen=None if chosen is None else list(chosen),
        columns=tuple([column for _, column in inputs]),
        **parts[""],
    )
    check_names(schema, target_count(schema.target_shape))
    follow = schema.stored.terms == parts["stored"]["terms"]
    require(follow, "its terms do not follow from its settings")
    return schema


def checked_accumulator(fields: Fields) -> _Accumulated:
    """`read_accumulator` checks types and shapes. This also checks that the values agree."""
    settings, state, by = whole = read_accumulator(fields)
    check_arrays(_STREAM, fields)
    if isinstance(state, GroupsPart):
        require(are_distinct(by), "two of its keys have one name")
        check_groups(fields, state, by)
        schema = state.schema
    else:
        check_arrays(_GRAM_ARRAYS, fields)
        schema = None if state.stream is None else state.stream.schema
    if settings.formula is not None:
        settings.for_formula(settings.intercept)
        require(schema is None or schema.spelling.formula, "it lacks its formula's terms")
    if schema is not None:
        check_design(schema.stored)
        _check_unused(schema, by)
    return whole


def _check_unused(schema: Schema, by: tuple[str, ...]) -> None:
    """Unless terms were chosen, each column is an input or a key."""
    unused = set(schema.names or ()) - set(map(schema.name, range(len(schema.columns))))
    require(schema.chosen is not None or unused <= set(by), "a column is neither input nor key")
