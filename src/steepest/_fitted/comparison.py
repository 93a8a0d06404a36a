"""Nested F tests and information criteria of models of the same rows.

A model keeps no rows, so what it knows of them must show that they are the same. Names only suggest
what one model adds to another, and so does `nesting`. The proof is that Wald's test of that
accounts for the whole difference between their residual sums of squares.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._fitted import nesting
from steepest._fitted.fitted import Fitted
from steepest._inference import likelihood
from steepest._inference.inference import Inference
from steepest._inference.wald import Outcome, Wald, zeros
from steepest._solvers.tolerances import MEAN_ROUNDINGS, NEGLIGIBLE_SHARE, SAME_DATA


def compare_fits(models: Sequence[Fitted]) -> tuple[dict[str, Numbers], list[str]]:
    """Columns of (k, m) or (m,) values for m models, and notes on them."""
    for number, model in enumerate(models[1:], 2):
        if difference := _difference(models[0].inference, model.inference):
            raise ValueError(
                f"models 1 and {number} cannot be compared, since they differ in {difference}"
            )
    fits = [model.inference for model in models]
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
    return columns, notes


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
    def of(cls, *models: Fitted) -> "_Pair | str":
        """The pair, or why there is none."""
        for model in models:
            if model.inference.why_no_stderr:
                return model.inference.why_no_stderr
        small, large = sorted(models, key=lambda model: -(model.inference.df_residual or 0))
        fit = large.inference
        df = int((small.inference.df_residual or 0) - (large.inference.df_residual or 0))
        if not df:
            return "they are not nested, or are the same model. AIC and BIC still compare them"
        total = np.square(small.solution.residual_norm / fit.test_sigma)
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
            ratio = fit.sigma / noise.test_sigma
            F = self.gain / self.df * ratio**2
            note = "F is undefined: a fit is perfect" if np.isnan(F).any() else None
            return F, noise.f_probability(self.df, F), note
        if self.wald is None:
            return undefined, undefined, "F is undefined: absorbed effects have no robust test"
        F, _, why = self.wald(Wald(fit))
        note = f"F is undefined: {why}" if why else "F uses the larger one's robust covariance"
        return F, fit.f_probability(self.df, F), note


def _tests(small: Fitted, large: Fitted) -> Iterator[Callable[[Wald], Outcome]]:
    """Guesses at the test of what `large` adds to `small`, the cheapest first."""
    for lacking in filter(None, _lacking(small, large)):
        yield partial(_leaving_out, lacking)
    if (directions := nesting.added_directions(small, large)) is not None:
        yield methodcaller("along", directions)


def _leaving_out(features: Sequence[int], wald: Wald) -> Outcome:
    """The others may then stand in for them, even those that the fit dropped as redundant."""
    return wald.effect(zeros(features)).outcome


def _factors(feature: str) -> frozenset[str]:
    """Of a feature's name, with one spelling for poly(x, 3)[2], I(x ** 2) and x^2."""
    name = re.sub(r"poly\(([^:]+?), (?:degree=)?\d+[^()]*\)\[(\d+)\]", r"\1^\2", feature)
    name = re.sub(r"I\(([^:]+?) \*\* (\d+)\)", r"\1^\2", name)
    return frozenset(factor.removesuffix("^1") for factor in re.split("[:*]", name))


def _lacking(small: Fitted, large: Fitted) -> Iterator[list[int]]:
    """Guesses at the coefficients of `large` that `small` sets to zero."""
    fit = large.inference
    intercept = [fit.features] if fit.intercept and not small.inference.has_constant else []
    features = set(map(_factors, small.design.feature_names))
    yield [
        j for j, name in enumerate(large.design.feature_names) if _factors(name) not in features
    ] + intercept

    terms, design = set(small.design.term_factors.values()), large.design
    absent = (term for term, factors in design.term_factors.items() if factors not in terms)
    yield [j for term in absent for j in design.term_groups[term]] + intercept

    # Columns of arrays have no names to go by.
    ours, theirs = _of_features(fit), _of_features(small.inference)
    yield [j for j, x in enumerate(ours.T) if not _alike(x[:, None], theirs).any()] + intercept
