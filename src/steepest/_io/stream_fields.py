"""The fields of an accumulator, and of a `Gram`, which an estimator may hold alone."""

from collections import defaultdict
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
    check_design,
    check_names,
    check_terms_within,
    check_width,
    target_count,
)
from steepest._io.fields import Fields, Header
from steepest._jobs.fitting import FitPart
from steepest._jobs.stream_state import StreamState, Variables
from steepest._solvers.gram import Gram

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


def _gram(fields: Fields, p: int, k: int, noise: Array | float) -> Gram:
    parts = read_values(_GRAM_VALUES, fields.header)
    read_arrays(_GRAM_ARRAYS, fields, {"p": p, "k": k, "p+k": p + k}, parts)
    return Gram(features=p, eps=noise, **parts[""])


class _Accumulated(NamedTuple):
    settings: DesignSettings
    state: FitPart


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
    Value("rows", COUNT, lambda whole: whole.state.stream.gram.rows if whole.state.stream else 0),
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
# The places are in a `StreamState`. Its inputs are "shifted" only if it has terms.
_STREAM = (
    Floats("noise", "inputs", "noise", "finite"),
    Floats("input_mean", "shifted", "variables?.mean", "finite"),
    Floats("input_deviation", "shifted", "variables?.deviation", "finite"),
    Floats("scale", "shifted", "variables?.scale", "positive"),
    Floats("shift", "shifted", "variables?.shift", "finite"),
)


def accumulator_fields(settings: DesignSettings, state: FitPart) -> Fields:
    header = {"kind": "accumulator"} | write_values(_VALUES, _Accumulated(settings, state))
    if (stream := state.stream) is None:
        return Fields(header)
    header |= write_values(_GRAM_VALUES, stream.gram) | write_values(_SCHEMA, stream.schema)
    return Fields(header, write_arrays(_GRAM_ARRAYS, stream.gram) | write_arrays(_STREAM, stream))


def read_accumulator(fields: Fields) -> _Accumulated:
    parts = read_values(_VALUES, fields.header, fields.is_old)
    formula = parts["settings"].pop("formula")
    settings = DesignSettings.checked(**parts["settings"])._replace(formula=formula)
    stream = _stream_state(fields, settings) if parts["derived"]["rows"] else None
    return _Accumulated(settings, FitPart(stream, Gaps(**parts["gaps"])))


def _stream_state(fields: Fields, settings: DesignSettings) -> StreamState[Gram]:
    schema = _schema(fields, settings)
    n, has_terms = len(schema.columns), schema.stored.terms is not None
    sizes = {"inputs": n, "shifted": n if has_terms else None}
    parts = read_arrays(_STREAM, fields, sizes, defaultdict(dict))
    p, k = len(schema.stored.feature_names), target_count(schema.target_shape)
    return StreamState(
        schema=schema,
        gram=_gram(fields, p, k, noise=0.0),  # the state keeps the noise
        variables=Variables(**parts["variables"]) if has_terms else None,
        **parts[""],
    )


def _schema(fields: Fields, settings: DesignSettings) -> Schema:
    parts = read_values(_SCHEMA, fields.header, fields.is_old)
    inputs, width, chosen = parts["derived"]["inputs"], parts[""]["width"], parts[""].pop("chosen")
    positions = [j for j, _ in inputs]
    if chosen is None:
        check_width(width, len(inputs))
    check_below(width, positions)
    check_terms_within(chosen or (), len(inputs))
    schema = Schema(
        settings=settings,
        positions=range(width) if chosen is None else positions,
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
    whole = read_accumulator(fields)
    settings, stream = whole.settings, whole.state.stream
    check_arrays(_GRAM_ARRAYS + _STREAM, fields)
    if settings.formula is not None:
        settings.for_formula(settings.intercept)
        require(stream is None or stream.schema.spelling.formula, "it lacks its formula's terms")
    if stream is not None:
        check_design(stream.schema.stored)
    return whole
