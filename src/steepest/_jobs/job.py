"""What every job on chunks is: a reduce, a sum and a finish.

    part = job.empty
    for chunk in chunks:
        part = part + reduce_chunk(job, chunk, y="price")
    result = job.finish(part)

A *route*, such as an `Accumulator` or Dask, decides only where and in what order that happens.
Jobs and parts never change and can be pickled, so any step may run elsewhere, or run again.

Rows in memory are a single chunk, which is at hand to the end. They are summed with nothing, and
so go to the finish unreduced, where a solver may read them again to refine its answer.
"""

from typing import Any, Protocol, Self, TypeVar

from steepest._inputs.dataset import Dataset


class Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


PartT = TypeVar("PartT", bound=Summable)
ResultT_co = TypeVar("ResultT_co", covariant=True)


class Job(Protocol[PartT, ResultT_co]):
    @property
    def empty(self) -> PartT:
        """The part of no rows."""

    def read(self, X: Any, y: Any = None, weights: Any = None, **keys: Any) -> Dataset:
        """One chunk, of which no row need count. `keys` are its labels, by role."""

    def reduce(self, data: Dataset) -> PartT:
        """All that the finish needs of these rows. May raise `NotFinite`."""

    def finish(self, part: PartT) -> ResultT_co:
        """The result, from the sum of the parts of all the rows."""


def reduce_chunk(job: Job[PartT, Any], X: Any, **arguments: Any) -> PartT:
    with job.read(X, **arguments) as data:
        return job.reduce(data)
