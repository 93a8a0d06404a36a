"""The fields of an `Accumulator`."""

from steepest._inputs.gaps import Gaps
from steepest._inputs.schema import Column, DesignSettings, Schema
from steepest._io.fields import (
    Fields,
    Header,
    check_width,
    index,
    indexes,
    names_and_width,
    target_names,
    term_list,
    texts,
    typed,
)
from steepest._io.gram_fields import gram_from, gram_parts
from steepest._io.spellings import optional_text, read_spelling, spelling_header
from steepest._jobs.stream_state import StreamState, Variables


def accumulator_fields(settings: DesignSettings, stream: StreamState | None, gaps: Gaps) -> Fields:
    header: Header = {
        "kind": "accumulator",
        "degree": settings.degree,
        "asked_terms": settings.terms and [list(term.items()) for term in settings.terms],
        "intercept": settings.intercept,
        "missing": settings.missing,
        "formula": settings.formula,
        "rows": 0,
        "dropped": gaps.rows,
        "gaps": gaps.counts,
    }
    if stream is None:
        return Fields(header)
    schema = stream.schema
    variables = stream.variables
    gram_header, arrays = gram_parts(stream.gram)
    header |= gram_header
    header |= {
        "names": schema.names,
        "width": schema.width,
        "inputs": [
            {
                "position": j,
                "levels": c.levels,
                "order": c.order,
                "declared": bool(c.declared),
                "boolean": bool(c.boolean),
                "is_target": c.is_target,
            }
            for j, c in zip(schema.positions, schema.columns, strict=True)
        ],
        "chosen": schema.chosen,
        "terms": schema.stored.terms,
        "target_names": schema.target_names,
        "target_shape": schema.target_shape,
        "spelling": spelling_header(schema.spelling),
    }
    arrays |= {
        "noise": stream.noise,
        "input_mean": variables and variables.mean,
        "input_deviation": variables and variables.deviation,
        "scale": variables and variables.scale,
        "shift": variables and variables.shift,
    }
    return Fields(header, arrays)


def read_accumulator(fields: Fields) -> tuple[DesignSettings, StreamState | None, Gaps]:
    header = fields.header
    asked = header["asked_terms"] and [dict(term) for term in header["asked_terms"]]
    settings = DesignSettings.checked(
        header["degree"], asked, header["intercept"], header["missing"]
    )._replace(formula=optional_text(header["formula"]))
    stream = _stream_state(fields, settings) if index(header["rows"]) else None
    counts = tuple((typed(label, str), index(count)) for label, count in header["gaps"])
    return settings, stream, Gaps(index(header["dropped"]), counts)


def _schema(header: Header, settings: DesignSettings) -> Schema:
    names, width = names_and_width(header)
    inputs = header["inputs"]
    chosen = term_list(header["chosen"], len(inputs))
    if chosen is None:
        check_width(width, len(inputs))
    positions = [index(item["position"], width) for item in inputs]
    return Schema(
        settings=settings,
        names=names,
        width=width,
        positions=range(width) if chosen is None else positions,
        chosen=None if chosen is None else list(chosen),
        columns=tuple(
            Column(
                levels=texts(item["levels"]),
                order=texts(item["order"]) or (),
                declared=typed(item["declared"], bool),
                boolean=typed(item["boolean"], bool),
                is_target=typed(item["is_target"], bool),
            )
            for item in inputs
        ),
        target_names=target_names(header),
        target_shape=indexes(header["target_shape"]),
        spelling=read_spelling(header),
    )


def _stream_state(fields: Fields, settings: DesignSettings) -> StreamState:
    header, array = fields.header, fields.array
    schema = _schema(header, settings)
    n = len(schema.columns)
    terms = schema.stored.terms
    if terms != term_list(header["terms"], sum(schema.widths)):
        raise ValueError("its terms do not follow from its settings")
    variables = None
    if terms is not None:
        variables = Variables(
            mean=array("input_mean", n),
            deviation=array("input_deviation", n),
            scale=array("scale", n),
            shift=array("shift", n),
        )
    features = len(schema.stored.feature_names)
    gram = gram_from(fields, features, noise=0.0)  # the state keeps the noise
    return StreamState(schema, gram, array("noise", n), variables)
