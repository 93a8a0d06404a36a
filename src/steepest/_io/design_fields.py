"""The fields of a `Design`, which a model and many fits both hold."""

from steepest._inputs.encoding import Design, Input
from steepest._io.fields import (
    Header,
    check_width,
    index,
    names_and_width,
    target_names,
    term_list,
    texts,
    typed,
)
from steepest._io.spellings import read_spelling, spelling_header


def design_header(design: Design) -> Header:
    return {
        "names": design.names,
        "width": design.width,
        "inputs": design.inputs and [_input_header(item) for item in design.inputs],
        "terms": design.terms,
        "missing": design.missing,
        "target_names": design.target_names,
        "spelling": spelling_header(design.spelling),
    }


def _input_header(item: Input) -> Header:
    return {
        "name": item.name,
        "position": item.position,
        "levels": item.levels,
        "reference": item.reference,
    }


def read_design(header: Header) -> Design:
    names, width = names_and_width(header)
    inputs = None
    if header["inputs"] is not None:
        inputs = tuple(
            Input(
                name=typed(item["name"], str),
                position=index(item["position"], width),
                levels=texts(item["levels"]),
                reference=typed(item["reference"], bool),
            )
            for item in header["inputs"]
        )
    columns = width if inputs is None else sum(len(item.columns) for item in inputs)
    terms = term_list(header["terms"], columns)
    if inputs is None and terms is not None:
        check_width(width, len({j for term in terms for j, _ in term}))
    missing = typed(header["missing"], str)
    return Design(names, width, inputs, terms, missing, target_names(header), read_spelling(header))
