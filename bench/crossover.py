"""Find where `fit(method="cg")` overtakes the exact solver as the features grow in number."""

import argparse
from functools import partial

from bench import machine, measure, options, report
from bench.contenders import ours
from bench.data import Problem, Spec
from bench.measure import Call

SHAPES = [f"20000x{n}" for n in (100, 300, 1000, 2000, 5000, 10_000)] + ["5000x50000"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.crossover", description=__doc__)
    parser.add_argument("--shape", nargs="+", default=SHAPES, help="MxN")
    parser.add_argument("--ridge", type=float, default=0.0)
    args = options.parse(parser)

    report.facts(machine.describe())
    report.header("Shape", "Exact", "cg", "Exact / cg", "Iterations", "Predictions differ by")
    for shape in args.shape:
        p = Problem(Spec(shape))
        seconds, models = {}, {}
        for method in ("exact", "cg"):
            call = Call(
                partial(ours("fit"), p.X, p.y, method=method, ridge=args.ridge), lambda _: ()
            )
            seconds[method], models[method] = measure.timed(call)
            if seconds[method] < 4 * measure.SLOW:
                seconds[method] = measure.compare({method: call})[method].seconds
        exact, cg = (model.predict(p.head) for model in models.values())
        report.row(
            shape,
            *map(report.duration, seconds.values()),
            report.times(seconds["exact"] / seconds["cg"]),
            f"{models['cg'].n_iter}{'' if models['cg'].converged else ', not converged'}",
            f"{abs(cg - exact).max() / exact.std():.0e}",
        )


if __name__ == "__main__":
    main()
