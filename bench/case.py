"""What is timed, on which data, against whom, and to what target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bench.data import Problem, Spec

FLOAT32_DIGITS = 3  # the peers sum float32 in float32
ITERATED_DIGITS = 2  # at a peer's default tolerance


@dataclass(frozen=True)
class Call:
    """One contender, ready to run: imports, compilation and set-up are behind it."""

    run: Callable[[], Any]
    answer: Callable[[Any], Any] = lambda result: result  # an array or a tuple of them; not timed
    scale: float = 1.0  # the whole job over the share of it that `run` does
    self_timed: bool = False  # `run` returns its own duration


Contender = Callable[[Problem], Call]


@dataclass(frozen=True)
class Peer:
    """A call that a user could make in place of ours."""

    name: str
    prepare: Contender
    iterates: bool = False
    compiles: bool = False  # so its set-up has more time than the limit
    suits: Callable[[Spec], bool] = lambda spec: True


@dataclass(frozen=True)
class Yardstick(Peer):
    """Another job, such as a bare read. Its answer is not compared."""

    within: float | None = None  # our call should take at most so many times as long


@dataclass(frozen=True)
class Case:
    name: str
    data: Spec
    ours: Contender
    peers: Sequence[Peer]
    target: float | None = 1  # the fastest peer's time over ours
    digits: float = 6  # on which the answers must agree

    def digits_due(self, peer: Peer) -> float:
        if peer.iterates:
            return min(self.digits, ITERATED_DIGITS)
        return min(self.digits, FLOAT32_DIGITS) if self.data.dtype == "float32" else self.digits
