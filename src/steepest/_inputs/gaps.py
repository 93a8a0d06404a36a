"""An account of the rows that were left out for a missing value."""

from collections import Counter
from typing import NamedTuple

from steepest._errors import warn

# Counted beside the columns: the rows that were complete but for some of several targets.
SOME_TARGETS = "some targets"


class Gaps(NamedTuple):
    """How many rows were dropped, and how many values each column lacked."""

    rows: int = 0
    counts: tuple[tuple[str, int], ...] = ()  # the most first

    @classmethod
    def of(cls, rows: int, counts: Counter[str]) -> "Gaps":
        return cls(rows, tuple(sorted((+counts).items(), key=lambda item: (-item[1], item[0]))))

    def merge(self, other: "Gaps") -> "Gaps":
        if not other.rows:
            return self
        counts = Counter(dict(self.counts)) + Counter(dict(other.counts))
        return Gaps.of(self.rows + other.rows, counts)

    def no_rows_left(self) -> ValueError:
        return ValueError(
            f"no rows are left to fit: {self.rows:,} had a missing value{self._worst(self.rows)}"
        )

    def warn_of_losses(self, fitted: int) -> None:
        if shared := dict(self.counts).get(SOME_TARGETS):
            warn(
                f"missing='drop' left out {shared:,} row{'s' * (shared > 1)} for every target, "
                f"though only some targets lack a value there{self._worst(self.rows + fitted)}. "
                "To keep such rows for the others, use fit_targets",
                UserWarning,
            )
        if self.rows > fitted:
            warn(
                f"missing='drop' left out most of the rows: {self.rows:,} had a missing value, and "
                f"{fitted:,} were fitted{self._worst(self.rows + fitted)}",
                UserWarning,
            )

    def _worst(self, rows: int) -> str:
        columns = [item for item in self.counts if item[0] != SOME_TARGETS]
        return "".join(
            f"; {label} is empty" if count == rows else f"; {label} lacks {count:,}"
            for label, count in columns[:3]
        )
