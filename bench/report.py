"""A case's result, the table of results, their spread, and the file that holds them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bench.measure import Outcome

COLUMNS = ("Case", "Data", "Our ms", "Our MB", "Against the fastest peer", "Others", "Target")
NOISE = 0.9  # a ratio between this and 1 is no proof of being behind
WORST = 10


@dataclass(frozen=True)
class Result:
    case: str
    data: str
    target: float | None
    ours: Outcome
    peers: list[Outcome]

    @property
    def fastest(self) -> Outcome | None:
        """The fastest of the peers that gave our answer."""
        rivals = [peer for peer in self.peers if not (peer.failure or peer.yardstick)]
        return min(rivals, key=lambda peer: peer.ratio or peer.seconds, default=None)

    @property
    def disputed(self) -> bool:
        """Whether a peer gave another answer, and none gave ours."""
        return not self.fastest and any(peer.failure == "differs" for peer in self.peers)

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over ours, which is 0 if only the peer finished."""
        return (self.fastest.ratio or 0) if self.fastest else None

    @property
    def verdict(self) -> str:
        goals = [(f"{self.target:g}×", self.ratio >= self.target)] if self._judged else []
        for peer in self.peers:
            if peer.within and peer.seconds:
                goals.append((f"{peer.within:g} times", (peer.ratio or 0) * peer.within >= 1))
        return "; ".join(f"{goal} {'met' if met else '**missed**'}" for goal, met in goals)

    @property
    def _judged(self) -> bool:
        return self.target is not None and self.ratio is not None


def rounded(value: float) -> str:
    """To two figures, which is as many as repeat from run to run."""
    return f"{float(f'{value:.2g}'):,g}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def facts(machine: Mapping[str, str]) -> None:
    for name, value in machine.items():
        print(f"- {name}: {value}", flush=True)


def _peer(peer: Outcome) -> str:
    if peer.seconds is None:
        return f"{peer.name} {peer.failure}"
    notes = [f"{rounded(1000 * peer.seconds)} ms"]
    if peer.digits is not None and (peer.iterates or peer.failure):
        notes.append(f"{peer.digits:.1f} digits")
    if peer.failure:
        text = f"{peer.name} **{peer.failure}**"
    elif peer.ratio is None:
        text = peer.name
    elif peer.yardstick:
        text = f"{rounded(1 / peer.ratio)} times {peer.name}"
    else:
        text = f"{peer.name} {rounded(peer.ratio)}×"
    return f"{text} ({', '.join(notes)})"


def line(result: Result) -> None:
    ours, fastest = result.ours, result.fastest
    others = [peer for peer in result.peers if peer is not fastest]
    others.sort(key=lambda peer: peer.seconds or np.inf)
    row(
        result.case,
        result.data,
        f"**{ours.failure}**" if ours.seconds is None else rounded(1000 * ours.seconds),
        "" if ours.memory is None else f"{ours.memory / 1e6:,.0f}",
        _peer(fastest) if fastest else "",
        "; ".join(map(_peer, others)),
        result.verdict,
    )


def table(results: Iterable[Result]) -> None:
    header(*COLUMNS)
    for result in results:
        line(result)


def spread(results: list[Result]) -> None:
    """Say how the ratios are spread, and list the worst cases if there are many."""
    ranked = sorted((r for r in results if r.ratio is not None), key=lambda r: r.ratio)
    ratios = np.array([result.ratio for result in ranked])
    print(f"\nOf {len(results)} cases, {len(ranked)} have a peer to compare with.")
    if len(ranked) > 1:
        print(f"- Behind the peer: {np.mean(ratios < 1):.0%}")
        print(f"- Behind beyond the noise, under {NOISE}×: {np.mean(ratios < NOISE):.0%}")
        print(f"- At least twice as fast: {np.mean(ratios >= 2):.0%}")
        shares = (0, 0.05, 0.25, 0.5, 0.75, 0.95)
        quantiles = (f"{share:.0%} {rounded(np.quantile(ratios, share))}×" for share in shares)
        print(f"- Quantiles: {', '.join(quantiles)}")
    for title, cases in [
        ("Our call failed or was stopped", [r.case for r in results if r.ours.failure]),
        ("No peer gave our answer", [r.case for r in results if r.disputed]),
    ]:
        if cases:
            print(f"- {title}: {', '.join(cases)}")
    if len(ranked) > WORST:
        print("\nThe worst cases follow. `python -m bench run CASE` runs one again.")
        table(ranked[:WORST])


def save(path: Path, machine: Mapping[str, str], results: Iterable[Result]) -> None:
    saved = {"machine": machine, "results": [asdict(result) for result in results]}
    path.write_text(json.dumps(saved, indent=1))


def load(path: Path) -> tuple[dict[str, str], list[Result]]:
    saved = json.loads(path.read_text())
    for result in saved["results"]:
        result["ours"] = Outcome(**result["ours"])
        result["peers"] = [Outcome(**peer) for peer in result["peers"]]
    return saved["machine"], [Result(**result) for result in saved["results"]]
