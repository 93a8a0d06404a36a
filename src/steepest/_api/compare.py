"""`compare`: nested F tests and information criteria of models of the same rows.

A model keeps no rows, so what it knows of them must show that they are the same. Names only suggest
what one model adds to another, and so does `nesting`. The proof is that Wald's test of that
accounts for the whole difference between their residual sums of squares.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from steepest._api.model import Model
from steepest._backend import EPS, Array, Numbers
from steepest._fitted import nesting
from steepest._inference import likelihood
from steepest._inference.inference import Inference
from steepest._inference.wald import Outcome, Wald, zeros
from steepest._report.hypotheses import F_STYLES
from steepest._report.table import Style, Table
from steepest._solvers.tolerances import MEAN_ROUNDINGS, NEGLIGIBLE_SHARE, SAME_DATA


def compare(*models: Model) -> Table:
    """Compare models of the same rows and target: by F tests where nested, and by AIC and BIC.

    Parameters
    ----------
    *models : Model
        Two or more, usually from the smallest to the largest. Each is tested against the one
        before it.

    Returns
    -------
    Table
        The columns "model" (counted from 1), "df_residual", "rss", "df", "F", "p", "aic" and
        "bic", after "target" if y was 2-D. If each model is nested in the next, the largest gives
        the noise for all the tests. Where the larger of two has robust errors, F is Wald's with
        its covariance. Where they are not nested, F is NaN and the table says so.

    Raises
    ------
    ValueError
        If the models differ in their rows, weights or targets.

    Examples
    --------
    >>> import steepest
    >>> x, y = [0, 1, 2, 3, 4, 5], [1, 1, 4, 8, 17, 25]
    >>> steepest.compare(steepest.fit(x, y), steepest.fit(x, y, degree=2))
    model  df_residual     rss  df      F       p    aic    bic
    1                4  50.705   0    n/a     n/a  33.83  33.42
    2                3  1.9429   1  75.29  0.0032  16.26  15.64
    """
    for model in models:
        if not isinstance(model, Model):
            raise TypeError(f"compare takes models, one by one, not a {type(model).__name__}")
        if model._solution.decay is not None:
            raise ValueError("fits with a half-life cannot be compared; use the larger's `test`")
    if len(models) < 2:
        raise ValueError(f"compare needs at least two models, not {len(models)}")
    for number, model in enumerate(models[1:], 2):
        if difference := _difference(models[0]._inference, model._inference):
            raise ValueError(
                f"models 1 and {number} cannot be compared, since they differ in {difference}"
            )
    fits = [model._inference for model in models]
    df = np.zeros(len(models), int)
    F, p = np.full((2, fits[0].targets, len(models)), np.nan)
    pairs = [_Pair.of(*pair) for pair in itertools.pairwise(models)]
    steps = np.diff([fit.df_residual or 0 for fit in fits])
    is_chain = not any(isinstance(pair, str) for pair in pairs) and len(set(np.sign(steps))) == 1
    largest = min(fits, key=lambda fit: fit.df_residual or 0)
    notes = []
    for at, pair in enumerate(pairs, 1):
        note: str | None
        if isinstance(pair, str):
            note = f"F is undefined: {pair}"
        else:
            df[at] = pair.df
            F[:, at], p[:, at], note = pair.test(largest if is_chain else pair.larger)
        notes += [f"Models {at} and {at + 1}: {note}."] if note else []
    columns = {
        "model": np.arange(1, len(models) + 1),
        "df_residual": np.array([_or_nan(fit.df_residual) for fit in fits]),
        "rss": np.transpose([likelihood.residual_squares(fit) for fit in fits]),
        "df": df,
        "F": F,
        "p": p,
        "aic": np.transpose([likelihood.aic(fit) for fit in fits]),
        "bic": np.transpose([likelihood.bic(fit) for fit in fits]),
    }
    styles: dict[str, Style] = {**F_STYLES, "aic": "hundredths", "bic": "hundredths"}
    return Table(models[0]._targets.stack(columns), notes, styles)


def _or_nan(count: float | None) -> float:
    return math.nan if count is None else count


def _difference(a: Inference, b: Inference) -> str | None:
    """What shows that two fits did not have the same data, if anything does."""
    first, second = a.solution, b.solution
    if first.rows != second.rows:
        return (
            f"their rows: {first.rows:,} and {second.rows:,}. If rows were dropped, drop the same "
            "ones before both fits"
        )
    logs = abs(first.log_weights - second.log_weights)  # NaN, from an old file, shows nothing
    if (
        first.weight_unit != second.weight_unit
        or not math.isclose(first.weight, second.weight, rel_tol=NEGLIGIBLE_SHARE)
        or logs > NEGLIGIBLE_SHARE * first.rows
    ):
        return "their weights"
    if a.targets != b.targets or not _alike(_of_targets(a), _of_targets(b)).all():
        return "the values of their targets: they have other rows, or another y or transform of it"
    return None


def _of_features(fit: Inference) -> Array:
    """Their means above their deviations."""
    found, n = fit.solution, fit.features
    return np.array([found.mean[:n], found.norms[:n] / math.sqrt(found.weight)])


def _of_targets(fit: Inference) -> Array:
    """The same, before anything was absorbed."""
    found, n = fit.solution, fit.features
    means, norms = found.mean[n:], found.norms[n:]
    if fit.absorbed:
        means, norms = fit.absorbed.total_means, fit.absorbed.total_norms
    return np.array([means, norms / math.sqrt(found.weight)])


def _alike(a: Array, b: Array) -> Numbers:
    """Whether columns have the same mean and deviation, which lie along the first axis."""
    slack = NEGLIGIBLE_SHARE * a[1] + MEAN_ROUNDINGS * EPS * np.abs(a[0])
    alike: Numbers = (np.abs(a - b) <= slack).all(axis=0)
    return alike


class _Pair(NamedTuple):
    """One model nested in another."""

    larger: Inference
    df: int
    gain: Array  # (k,): the fall in the residual sum of squares, over the larger model's σ²
    wald: Callable[[Wald], Outcome] | None  # None if they differ in what they absorbed

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, *models: Model) -> "_Pair | str":
        """The pair, or why there is none."""
        for model in models:
            if model.why_no_stderr:
                return model.why_no_stderr
        small, large = sorted(models, key=lambda model: -(model.df_residual or 0))
        fit = large._inference
        df = int((small.df_residual or 0) - (large.df_residual or 0))
        if not df:
            return "they are not nested, or are the same model. AIC and BIC still compare them"
        sigma = np.where(fit.perfect, np.nan, fit.sigma)
        total = np.square(small._solution.residual_norm / sigma)
        gain = total - (fit.df_residual or 0)
        if not nesting.absorb_alike(small, large):
            if not (gain < -NEGLIGIBLE_SHARE * total).any() and nesting.is_within(small, large):
                return cls(fit, df, np.maximum(gain, 0), None)
        else:
            classical = Wald(fit.classical)
            for wald in _tests(small, large):
                fvalue, rank, _ = wald(classical)
                slack = SAME_DATA * np.abs(gain) + NEGLIGIBLE_SHARE * total
                if rank == df and not (np.abs(fvalue * df - gain) > slack).any():
                    return cls(fit, df, fvalue * df, wald)
        return (
            "they are not nested: nothing shows that the larger's features span the smaller's. "
            "AIC and BIC still compare them"
        )

    def test(self, noise: Inference) -> tuple[Array, Array, str | None]:
        """F, p and a note. A classical test takes σ from the fit `noise`."""
        fit, undefined = self.larger, np.full(len(self.gain), np.nan)
        if fit.robust is None:
            noise = noise.classical
            ratio = fit.sigma / np.where(noise.perfect, np.nan, noise.sigma)
            F = self.gain / self.df * ratio**2
            note = "F is undefined: a fit is perfect" if np.isnan(F).any() else None
            return F, noise.f_probability(self.df, F), note
        if self.wald is None:
            return undefined, undefined, "F is undefined: absorbed effects have no robust test"
        F, _, why = self.wald(Wald(fit))
        note = f"F is undefined: {why}" if why else "F uses the larger one's robust covariance"
        return F, fit.f_probability(self.df, F), note


def _tests(small: Model, large: Model) -> Iterator[Callable[[Wald], Outcome]]:
    """Guesses at the test of what `large` adds to `small`, the cheapest first."""
    for lacking in filter(None, _lacking(small, large)):
        yield methodcaller("test", zeros(lacking))
    if (directions := nesting.added_directions(small, large)) is not None:
        yield methodcaller("along", directions)


def _factors(feature: str) -> frozenset[str]:
    """Of a feature's name, with one spelling for poly(x, 3)[2], I(x ** 2) and x^2."""
    name = re.sub(r"poly\(([^:]+?), (?:degree=)?\d+[^()]*\)\[(\d+)\]", r"\1^\2", feature)
    name = re.sub(r"I\(([^:]+?) \*\* (\d+)\)", r"\1^\2", name)
    return frozenset(factor.removesuffix("^1") for factor in re.split("[:*]", name))


def _lacking(small: Model, large: Model) -> Iterator[list[int]]:
    """Guesses at the coefficients of `large` that `small` sets to zero."""
    fit = large._inference
    intercept = [fit.features] if fit.intercept and not small._inference.has_constant else []
    features = set(map(_factors, small.feature_names))
    yield [
        j for j, name in enumerate(large.feature_names) if _factors(name) not in features
    ] + intercept

    terms, design = set(small._design.term_factors.values()), large._design
    absent = (term for term, factors in design.term_factors.items() if factors not in terms)
    yield [j for term in absent for j in design.term_groups[term]] + intercept

    # Columns of arrays have no names to go by.
    ours, theirs = _of_features(fit), _of_features(small._inference)
    yield [j for j, x in enumerate(ours.T) if not _alike(x[:, None], theirs).any()] + intercept
