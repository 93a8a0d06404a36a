"""`read`: the one way from a user's arguments to a `Dataset`.

What the arguments mean is up to a `Reader`:

- `SchemaReader` learns the columns of a fit, or of a chunk of a stream.
- `TargetsReader` does the same, but sets aside targets that have gaps of their own.
- `DesignReader` finds the columns of a fitted model in new rows.
- `MatrixReader` takes plain numbers, for the lab and the scalers.
- `steepest.sklearn` has its own, which follows scikit-learn's rules.

`import steepest` loads this module, so it leaves all that tables need to `table_reader`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from steepest._inputs.dataset import Dataset

Data = TypeVar("Data", bound=Dataset, covariant=True)

NO_TARGET: Any = object()  # for y, where only X is read. None stands for a model's own target


class Reader(ABC, Generic[Data]):
    @abstractmethod
    def read_plain(self, X: Any, y: Any, weights: Any) -> Data | None:
        """Numbers that need no encoding and lose no row. None leaves them to `read_table`."""

    def read_table(
        self,
        X: Any,
        y: Any,
        weights: Any,
        keys: Mapping[str, Any],
        allow_unseen: bool,
        usual_groups: Sequence[str],
    ) -> Data:
        raise TypeError("only plain numbers can be read here")


def read(
    reader: Reader[Data],
    X: Any,
    y: Any = NO_TARGET,
    weights: Any = None,
    *,
    allow_unseen: bool = False,
    usual_groups: Sequence[str] = (),
    **keys: Any,
) -> Data:
    """Each column is read once. Without y, incomplete rows stay, and hold NaN.

    `keys` are the arguments that give labels, by role: `absorb`, `folds`, `cluster`, `on` and `by`
    become `Dataset.keys`, and `groups` and `times` the attributes of those names. If `groups` is
    not given, the columns called `usual_groups` stand in for it, provided that X has them all.
    """
    if keys:
        keys = {role: given for role, given in keys.items() if given is not None}
    if not keys and (plain := reader.read_plain(X, y, weights)) is not None:
        return plain
    return reader.read_table(X, y, weights, keys, allow_unseen, usual_groups)
