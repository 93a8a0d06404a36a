"""Time random cases on shapes and inputs that nobody tuned on, and rank them, worst first.

Each is also timed on one thread and on two, and some on ten times the rows. Any line can be run
again by `python -m bench CASE --shape MxN ...`.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from bench import machine, measure, options, report, runner
from bench.cases import CASES, Case
from bench.contenders import configured
from bench.data import INPUTS, Problem, Spec

NOISE = 1.05  # two threads may seem this much slower when they do the very same work
OUT_OF_CACHE = 64e6  # bytes


def draw(rng: np.random.Generator, max_bytes: float) -> Iterator[tuple[Case, Spec]]:
    """Deal the cases like cards, so that each has its turn, with log-uniform m and n."""
    deck = [case for case in CASES if case.name != "import" and not case.name.endswith(".numpy")]
    while True:
        for case in (deck[i] for i in rng.permutation(len(deck))):
            while True:
                m, n = np.exp(rng.uniform(np.log([10, 1]), np.log([1e7, 3001]))).astype(int)
                spec = Spec(
                    f"{m}x{n}",
                    order=str(rng.choice(["C", "F"])),
                    input=str(rng.choice(["float64", *INPUTS])),
                    weighted=case.general and rng.random() < 0.25,
                    targets=int(rng.choice([1, 1, 1, 2, 5])) if case.general else 1,
                    after_matmul=rng.random() < 0.15,
                )
                if case.takes(spec) and 8 * spec.m * case.width(spec.n) <= max_bytes:
                    break
            yield case, spec


def thread_cost(case: Case, problem: Problem, rounds: int) -> float:
    """Return the time on two threads over the time on one."""
    calls = {str(count): configured(case.ours, threads=count)(problem) for count in (1, 2)}
    timings = measure.compare(calls, rounds)
    return measure.ratio(timings["2"], timings["1"])


def row_cost(case: Case, spec: Spec, max_bytes: float, rounds: int) -> float | None:
    """Return the time on the most rows allowed over that on a tenth, if both are out of cache."""
    m = int(max_bytes / 80 / case.width(spec.n))
    few, many = (replace(spec, shape=f"{rows}x{spec.n}") for rows in (m, 10 * m))
    if max_bytes < 10 * OUT_OF_CACHE or not (case.takes(few) and case.takes(many)):
        return None
    calls = {"few": case.ours(Problem(few)), "many": case.ours(Problem(many))}
    timings = measure.compare(calls, rounds)
    return measure.ratio(timings["many"], timings["few"])


def _marked(ratio: float | None, limit: float) -> str:
    return f"**{report.times(ratio)}**" if ratio and ratio > limit else report.times(ratio)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--cases", type=int, default=100, help="how many to draw")
    add("--max-bytes", type=float, default=2e9, help="the largest X (default: 2e9)")
    add("--budget", type=float, default=600, help="start no case after this many seconds")
    add(
        "--growth-every", type=int, default=10, metavar="K", help="check rows on every Kth; 0: none"
    )
    add("--rounds", type=int, default=3, help="samples per contender")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    args = options.parse(parser)
    if args.max_bytes < 1e4:
        parser.error("--max-bytes must be at least 10000")

    facts = machine.describe() | {"Seed": str(args.seed)}
    report.facts(facts)
    columns = ("Case", "Problem", "Ours", "Fastest peer", "Ratio", "2 threads / 1", "10× rows")
    report.header(*columns)
    deadline = time.monotonic() + args.budget
    lines = []
    drawn = islice(draw(np.random.default_rng(args.seed), args.max_bytes), args.cases)
    for index, (case, spec) in enumerate(drawn, 1):
        if time.monotonic() > deadline:
            break
        problem = Problem(spec)
        rivals = [r for r in runner.run([case], problem, args.rounds) if not r.yardstick]
        worst = min(rivals, key=lambda r: (not r.fault, r.ratio or 0))
        threads = rows = None
        if worst.ours_time and machine.threads() > 1:
            threads = thread_cost(case, problem, args.rounds)
        del problem
        if worst.ours_time and args.growth_every and index % args.growth_every == 0:
            rows = row_cost(case, spec, args.max_bytes, args.rounds)
        ratio = f"**{worst.fault}**" if worst.fault else report.times(worst.ratio) + worst.note
        cells = (case.name, spec, report.duration(worst.ours_time), worst.peer, ratio)
        lines.append((worst, threads, rows, (*cells, _marked(threads, NOISE), _marked(rows, 12))))
        report.row(*lines[-1][3])
        report.save(args.json, facts, (line[0] for line in lines))

    print("\nWorst first:")
    report.header(*columns)
    for line in sorted(lines, key=lambda line: (not line[0].fault, line[0].ratio or 0)):
        report.row(*line[3])
    faults = sum(bool(line[0].fault) for line in lines)
    threaded, grown = ([value for line in lines if (value := line[k])] for k in (1, 2))
    print(
        f"\n{sum((line[0].ratio or 1) < 1 for line in lines)} of {len(lines)} slower than a peer;",
        f"{sum(cost > NOISE for cost in threaded)} of {len(threaded)} slower on two threads;",
        f"{sum(cost > 12 for cost in grown)} of {len(grown)} over 12× on ten times the rows;",
        f"{faults} faults.",
    )
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
