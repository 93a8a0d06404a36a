# mypy: allow-untyped-calls
"""Fit a stream larger than memory (on Linux), and race the Dask peers on a local cluster."""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np

from bench import machine, measure, options, report
from bench.contenders import CHUNK, ours
from bench.data import Problem, Spec
from bench.measure import Call

FEATURES = 50
RESIDENT_LIMIT = 500e6


def stream(gigabytes: float) -> None:
    """Feed an Accumulator fresh chunks, timing only its own work, and report at each tenth."""
    rng = np.random.default_rng(0)
    scale, offset = 10 ** rng.uniform(-1, 1, FEATURES), rng.uniform(-4, 4, FEATURES)
    coef = rng.normal(size=FEATURES) / scale
    X = np.empty((CHUNK, FEATURES))
    per_tenth = max(1, round(gigabytes * 1e9 / X.nbytes / 10))
    ours("Accumulator")().update(rng.random(out=X), X[:, 0])  # warm up
    accumulator, seconds, elapsed = ours("Accumulator")(), 0.0, []
    report.header("Streamed", "Rows", "Time in update", "Peak resident", "Coefficients off by")
    for tenth in range(1, 11):
        for _ in range(per_tenth):
            rng.random(out=X)
            X += rng.random((CHUNK, 1))
            X += offset
            X *= scale
            y = np.einsum("ij,j", X, coef) + rng.random(CHUNK)  # no BLAS: its threads would spin
            start = time.perf_counter()
            accumulator.update(X, y)
            seconds += time.perf_counter() - start
        elapsed.append(seconds)
        error = np.linalg.norm(accumulator.fit().coef - coef) / np.linalg.norm(coef)
        chunks, peak = tenth * per_tenth, measure.resident("VmHWM")
        size = f"{chunks * X.nbytes / 1e9:.1f} GB", f"{chunks * CHUNK:,}"
        report.row(*size, report.duration(seconds), f"{peak / 1e6:.0f} MB", f"{error:.0e}")
    growth = elapsed[-1] / elapsed[0]
    print(f"\n- Whole process under 500 MB: {report.verdict(peak < RESIDENT_LIMIT)}")
    print(f"- Ten times the rows took {growth:.1f}× (at most 12×): {report.verdict(growth <= 12)}")


def cluster(shape: str) -> None:
    """Fit data that two worker processes already hold."""
    import dask.array as da
    from dask_ml.linear_model import LinearRegression
    from distributed import Client, LocalCluster, wait

    def fit(X: Any, y: Any) -> Any:
        model = ours("dask.fit")(X, y)
        return np.r_[model.coef, model.intercept]

    def dask_ml(X: Any, y: Any) -> Any:
        model = LinearRegression().fit(X, y)
        return np.r_[model.coef_, model.intercept_]

    def lstsq(X: Any, y: Any) -> Any:
        return da.linalg.lstsq(X, y)[0].compute()

    p = Problem(Spec(shape))
    rows = -(-p.spec.m // 8)
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with local, Client(local) as client:

        def spread(array: Any) -> Any:
            blocks = [array[i : i + rows] for i in range(0, len(array), rows)]
            futures = zip(client.scatter(blocks), blocks, strict=True)
            return da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in futures])

        X, y = spread(p.X).persist(), spread(p.y).persist()
        with_ones = da.hstack([X, da.ones((len(X), 1), chunks=rows)]).rechunk({1: -1}).persist()
        wait([X, y, with_ones])
        timings = measure.compare(
            {"ours": Call(partial(fit, X, y)), "lstsq": Call(partial(lstsq, with_ones, y))}
        )
        time.sleep(measure.PAUSE)
        slow = measure.first_call(Call(partial(dask_ml, X, y)))
        slow.samples.append(slow.first)

    own = timings["ours"]
    if not measure.disagreement(own, timings["lstsq"]) < 1e-6:
        raise SystemExit("Our answer differs from that of dask.array's lstsq.")
    report.header("Shape", "Ours", "Peer", "Peer's time", "Ratio", "Target", "Verdict", "Differ by")
    for name, peer, target in [("dask.array lstsq", timings["lstsq"], 3), ("dask-ml", slow, 10)]:
        ratio = measure.ratio(peer, own)
        report.row(
            *(shape, report.duration(own.seconds), name, report.duration(peer.seconds)),
            *(report.times(ratio), report.times(target), report.verdict(ratio >= target)),
            f"{measure.disagreement(own, peer):.0e}",
        )
    print("\ndask-ml was timed once. By default it iterates and penalises, so its answer differs.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.scale", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["stream", "dask"], help="default: both")
    parser.add_argument("--gigabytes", type=float, default=40, help="the length of the stream")
    parser.add_argument("--shape", default="tall", help="the cluster's data: a name or MxN")
    args = options.parse(parser)
    report.facts(machine.describe())
    if args.part != "dask":
        stream(args.gigabytes)
    if args.part != "stream":
        cluster(args.shape)


if __name__ == "__main__":
    main()
