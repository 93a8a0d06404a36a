"""The fields that an accumulator with `by` has in place of one Gram."""

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.key import Key
from steepest._inputs.key_reading import read_key
from steepest._inputs.row_groups import GroupKeys
from steepest._io.declarations import (
    Floats,
    Form,
    Value,
    check_arrays,
    list_of,
    optional,
    read_arrays,
    read_values,
    require,
    write_arrays,
    write_values,
)
from steepest._io.fields import Fields, Header, Section
from steepest._io.key_fields import GROUP_KEYS, key_fields, saved_labels
from steepest._jobs.grouping import Absences, GroupsPart
from steepest._solvers.gram_stack import GramStack

_STACK_VALUES = (Value("keys", GROUP_KEYS),)
_STACK_ARRAYS = (
    Floats("key_rows", "g", "rows", "counts"),
    Floats("root_weights", "g", "root_weights", "positive"),
    Floats("heaviest", "g", "heaviest", "positive"),
    Floats("log_weights", "g", "log_weights", "finite"),
    Floats("mean_high", "g, p+k", "shift", "finite"),
    Floats("mean_low", "g, p+k", "offset", "finite"),
    Floats("bounds", "g+1", "bounds", "counts"),
    Floats("roots", "height, p+k", "root", "finite"),
)


def stack_fields(stack: GramStack) -> Section:
    return write_values(_STACK_VALUES, stack), write_arrays(_STACK_ARRAYS, stack)


def read_stack(fields: Fields, p: int, k: int) -> GramStack:
    parts = read_values(_STACK_VALUES, fields.header)
    g = parts[""]["keys"].count
    sizes = {"g": g, "g+1": g + 1, "p+k": p + k, "height": len(fields.arrays["roots"])}
    return GramStack(features=p, **read_arrays(_STACK_ARRAYS, fields, sizes, parts)[""])


def _order_fields(levels: Numbers | None) -> Header | None:
    return None if levels is None else key_fields(Key.of_levels("", levels))


def _absent_keys(part: GroupsPart) -> GroupKeys | None:
    return part.absences[0].keys if part.absences else None


_ORDER = Form(lambda saved: saved_labels(saved)[1], _order_fields)
# The places are in a merged `GroupsPart`.
_PART_VALUES = (
    Value("orders", list_of(optional(_ORDER))),
    Value("absent_keys", optional(GROUP_KEYS), _absent_keys),
)
_DROPPED = Floats(
    "absent_dropped",
    "absent",
    lambda part: part.absences[0].dropped if part.absences else None,
    "counts",
)


def groups_fields(part: GroupsPart) -> Section:
    """All but its layer and its gaps."""
    return write_values(_PART_VALUES, part), write_arrays([_DROPPED], part)


def read_groups_part(fields: Fields) -> GroupsPart:
    """What `groups_fields` wrote."""
    parts = read_values(_PART_VALUES, fields.header)
    absences: tuple[Absences, ...] = ()
    if (keys := parts["derived"]["absent_keys"]) is not None:
        absences = (Absences(keys, _DROPPED.read(fields, {"absent": keys.count})),)
    return GroupsPart(absences=absences, orders=parts[""]["orders"])


def check_groups(fields: Fields, part: GroupsPart, by: tuple[str, ...]) -> None:
    check_arrays(_STACK_ARRAYS, fields)
    require(part.rows == fields.header["rows"], "its keys' rows do not add up")
    dropped = sum(int(each.dropped.sum()) for each in part.absences)
    require(dropped <= part.gaps.rows, "its keys dropped more rows than it did")
    for layer in part.layers:
        _check_stack(layer.gram)
    every = [layer.gram.keys for layer in part.layers] + [each.keys for each in part.absences]
    require(len(part.orders) == (len(by) if every else 0), "it lacks an order for each key")
    for keys in every:
        require(keys.names == by, "its keys are not those of `by`")
        _check_keys(keys, part.orders)
        every[0].take(np.array([0])).union(keys.take(np.array([0])))  # refuses unlike types


def _check_stack(stack: GramStack) -> None:
    bounds, heights = stack.bounds, np.diff(stack.bounds)
    are_possible = ((heights >= 0) & (heights < stack.rows)).all()
    divide = are_possible and bounds[0] == 0 and bounds[-1] == len(stack.root)
    require(divide, "its bounds do not divide its roots among its keys")
    # The sum of the weights lies between the heaviest and so many times that.
    with np.errstate(over="ignore"):
        multiples = np.square(stack.root_weights / np.sqrt(stack.heaviest))
    agree = (multiples > 1 / 2) & (multiples < 2 * stack.rows)
    require(agree.all(), "its weights do not agree with its rows")


def _check_keys(keys: GroupKeys, orders: tuple[Numbers | None, ...]) -> None:
    require(keys.count, "a list of its keys is empty")
    for key, order in zip(keys.keys, orders, strict=True):
        if order is not None:
            require(len(read_key(order).levels) == len(order), "an order has a level twice")
            places = key.places_in(Key.of_levels(key.name, order, key.zone))
            require(places.min() >= 0, "an order lacks a level of its key")
    differ = [np.diff(key.codes) != 0 for key in keys.in_order(orders)[0].keys]
    require(np.any(differ, axis=0).all(), "it has a key twice")
