"""A fitted linear model, with its statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from steepest._api.habits import missing_attribute, points_to_rows
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array
from steepest._cached import cached_property
from steepest._fitted import diagnostics
from steepest._fitted.diagnostics import Observations
from steepest._fitted.fitted import Fitted
from steepest._fitted.predictor import Predictor, Unseen
from steepest._inference import likelihood
from steepest._inputs.arrays import as_level
from steepest._inputs.formula.naming import PeriodTerm
from steepest._inputs.sources import Lazy
from steepest._inputs.values import is_source
from steepest._io import archive, pickles
from steepest._io.model_fields import model_fields, read_model
from steepest._jobs import on_sources
from steepest._jobs.robust_errors import measure
from steepest._report.coefficients import CoefficientTable, summarize
from steepest._report.descriptions import Targets, describe_model
from steepest._report.estimates import estimate, means
from steepest._report.hypotheses import FTest, anova, check, f_test
from steepest._report.table import Report, Table


@short_signature
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted linear model, which `fit` returns.

    It has p features and k targets. If y was 1-D, the k axis is absent from the shapes below.

    Attributes
    ----------
    coef : ndarray of shape (p,) or (k, p)
        The weight of each feature, in the units of the data as you gave them.
    intercept : float or ndarray of shape (k,)
    feature_names, target_names : tuple of str
        Columns without names are called x0, x1, ..., and y, or y0, y1, ... if y was 2-D.
    period_terms : dict
        For each ``i()`` term by name: its `time` column, its `periods` as text, and `features`,
        which has each period's index in `coef`, or None for a reference.
    n_columns : int
        The width of the X that was fitted, before any dummies or terms.
    rank : int or None
        The number of independent features. None for an iterative fit that did not converge, or
        had too many features to form their n × n matrix.
    solver : {"cholesky", "qr", "dual", "active-set", "descent", "cg"}
        The method that found the coefficients.
    ridge, lasso : float
        The penalties that the model was fitted with.
    standardize : bool
        Whether those penalties acted on z-scored features.
    has_intercept : bool
    has_equal_weights : bool
        Whether all the rows that counted had one weight, as they do in a fit without weights.
    n_rows, n_dropped : int
        The rows that counted, and those that ``missing="drop"`` left out.
    history : ndarray of shape (n_iter,) or None
        The cost after each step of an iterative fit, summed over the targets.
    n_iter : int or None
        The number of steps of an iterative fit.
    converged : bool
        False if an iterative fit stopped before it reached the minimum.
    stderr, tvalues, pvalues : ndarray shaped like `coef`
        Standard errors, and the two-sided t test of each coefficient against zero.
    intercept_stderr, intercept_tvalue, intercept_pvalue : float or ndarray of shape (k,)
        The same for the intercept.
    vif : ndarray of shape (p,)
        Variance inflation factors. A large one means that the other features nearly predict this
        one, so that its coefficient is uncertain.
    r2, adjusted_r2 : float or ndarray of shape (k,)
        The share of y's variation that the model explains, on the fitted data. The variation is
        measured from y's mean if there is an intercept or the features can add up to a constant,
        and otherwise from zero.
    within_r2 : float or ndarray of shape (k,)
        The share of y's variation within the absorbed levels that the features explain.
    effects : dict
        For each absorbed category, the columns "level" and "effect". The effects have a weighted
        mean of zero over the fitted rows, and add to `intercept`.
    fvalue, f_pvalue : float or ndarray of shape (k,)
        The F test of the fit against a constant alone, or against zero if `r2` measures from zero.
    sigma : float or ndarray of shape (k,)
        The standard deviation of the noise in a row of weight 1.
    rss : float or ndarray of shape (k,)
        The sum of the squared residuals, each times its weight.
    loglik, aic, bic : float or ndarray of shape (k,)
        The Gaussian log-likelihood, and Akaike's and Schwarz's criteria, as in statsmodels.
    df_residual : int, float or None
        The residuals' degrees of freedom. None for a penalised or an iterative fit, or if a
        coefficient is held at a bound.
    why_no_stderr : str or None
        Why the model has no standard errors, or None if it has them.

    Notes
    -----
    A statistic that is undefined is NaN, and `summary` says why.

    Examples
    --------
    >>> import steepest
    >>> model = steepest.fit([0, 1, 2, 3], [1, 3, 5, 7])
    >>> model
    Model(y = 1 + 2 x0, rows=4, rank=1, solver='cholesky')
    >>> noisy = steepest.fit([0, 1, 2, 3, 4], [1, 4, 4, 8, 9])
    >>> noisy.coef, noisy.stderr.round(3), noisy.pvalues.round(4)
    (array([2.]), array([0.306]), array([0.0072]))
    """

    __module__ = "steepest"  # the address in a pickle

    _fitted: Fitted

    @cached_property
    def _targets(self) -> Targets:
        return Targets.of(self._fitted)

    def _per_target(self, values: Array) -> Any:
        """A copy, less the leading axis if y was 1-D."""
        return (values[0] if self._fitted.one_target else values).copy()

    @property
    def coef(self) -> Array:
        coef: Array = self._per_target(self._fitted.theta[:, :-1])
        return coef

    @property
    def intercept(self) -> Any:
        return self._per_target(self._fitted.theta[:, -1])

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self._fitted.design.feature_names

    @property
    def period_terms(self) -> dict[str, PeriodTerm]:
        return dict(self._fitted.design.period_terms)

    @property
    def target_names(self) -> tuple[str, ...]:
        return self._targets.names

    @property
    def ridge(self) -> float:
        return self._fitted.penalty.ridge

    @property
    def lasso(self) -> float:
        return self._fitted.penalty.lasso

    @property
    def standardize(self) -> bool:
        return self._fitted.penalty.standardize

    @property
    def n_columns(self) -> int:
        return self._fitted.design.width

    @property
    def has_equal_weights(self) -> bool:
        return bool(self._fitted.solution.uniform_weights)

    @property
    def rank(self) -> int | None:
        return self._fitted.rank

    @property
    def has_intercept(self) -> bool:
        return self._fitted.intercept

    @property
    def n_dropped(self) -> int:
        return self._fitted.dropped

    @property
    def solver(self) -> str:
        return self._fitted.solution.solver

    @property
    def n_rows(self) -> int:
        return self._fitted.solution.rows

    @property
    def history(self) -> Array | None:
        return self._fitted.solution.history

    @property
    def n_iter(self) -> int | None:
        return None if self.history is None else len(self.history)

    @property
    def converged(self) -> bool:
        return self._fitted.solution.converged

    def predict(self, X: DataLike | Lazy, *, unseen: Unseen = "raise", absorb: Any = None) -> Array:
        """Predict from raw columns, as they were given to `fit`.

        Parameters
        ----------
        X : array_like, data frame, dict, sparse matrix, Polars struct or lazy source, (m, n)
            Named columns are matched by name. 1-D input is a column if the model has one input,
            else a row. A lazy query is refused if the order of its rows may change.
        unseen : {"raise", "nan", "average"}, default "raise"
            What a level that the fit did not see gives: an error, NaN, or the mean effect of that
            category over the fitted rows. Absorbed levels that no fitted rows connect count as
            unseen together.
        absorb : array_like or a list of those, optional
            The rows' levels of the absorbed categories, if X has no columns of their names.

        Returns
        -------
        ndarray of shape (m,) or (m, k)
            NaN for incomplete rows, if the model was fitted with ``missing="drop"``.

        Examples
        --------
        >>> import steepest
        >>> steepest.fit([0, 1, 2], [1, 3, 5]).predict([10, 20])
        array([21., 41.])
        """
        predict = on_sources.predict if is_source(X) else Predictor.predict
        return self._per_row(predict(self._fitted.predictor, X, unseen, absorb))

    def _per_row(self, values: Array) -> Array:
        return values[:, 0] if self._fitted.one_target else values

    def score(
        self,
        X: DataLike | Lazy,
        y: DataLike | None = None,
        weights: DataLike | None = None,
        *,
        unseen: Unseen = "raise",
        absorb: Any = None,
    ) -> float:
        """Compute R² on these data, averaged over the targets.

        Parameters
        ----------
        X : array_like, data frame or lazy source of shape (m, n)
            Beside a lazy source, the other data must be names of its columns.
        y : array_like of shape (m,) or (m, k), or a column's name, optional
            Several named columns are matched by name. By default, the model's own target is read
            from X.
        weights : array_like of shape (m,), or a column's name, optional
        unseen, absorb
            As for `predict`. With ``unseen="nan"``, rows with such a level are skipped.

        Returns
        -------
        float
            As in scikit-learn, a constant target scores 1 if it is met, else 0. Incomplete rows
            are skipped if the model was fitted with ``missing="drop"``.

        Examples
        --------
        >>> import steepest
        >>> round(steepest.fit([0, 1, 2], [0, 2, 1]).score([0, 1, 2], [0, 2, 1]), 6)
        0.25
        """
        score = on_sources.score if is_source(X) else Predictor.score
        return score(self._fitted.predictor, X, y, weights, unseen, absorb)

    def observations(
        self,
        X: DataLike,
        y: DataLike | None = None,
        target: int = 0,
        *,
        unseen: Unseen = "raise",
        absorb: Any = None,
    ) -> Observations:
        """Get the rows that the model can use, with one target and its predictions, as for a plot.

        Parameters
        ----------
        X, y : array_like or data frame
            As for `score`.
        target : int, default 0
            Which column of a 2-D y.
        unseen, absorb
            As for `score`. With ``unseen="average"``, new levels share a last one, "(unseen)".

        Returns
        -------
        object
            `observed` and `predicted` have a value for each row. `names` lists the columns that
            the model reads, and `levels` has each one's levels, or None for numbers. `column(j)`
            gives the values of column j, and a category's as indexes into its levels. With a
            formula, those columns are its variables, such as ``log(x)``. `sources` names the
            columns of X behind them, and `source(j)` gives the values of a numeric one.

        Examples
        --------
        >>> import steepest
        >>> X, y = {"town": ["a", "b", "a", "b"]}, [1, 5, 3, 7]
        >>> rows = steepest.fit(X, y).observations(X, y)
        >>> rows.levels, rows.column(0), rows.predicted
        ((('a', 'b'),), array([0., 1., 0., 1.]), array([2., 6., 2., 6.]))
        """
        return diagnostics.observations(self._fitted, X, y, target, unseen, absorb)

    @property
    def effects(self) -> dict[str, dict[str, Any]]:
        if self._fitted.effects is None:
            return {}
        names = self._fitted.effects.absorbed.names
        each = zip(names, self._fitted.effects.levels, self._fitted.effects.of_targets, strict=True)
        return {
            name: {"level": levels.column(), "effect": self._per_row(effects).copy()}
            for name, levels, effects in each
        }

    @property
    def within_r2(self) -> Any:
        return self._per_target(self._fitted.inference.within_r2)

    def _per_feature(self, values: Array) -> Array:
        features: Array = self._per_target(values[:, :-1])
        return features

    @property
    def stderr(self) -> Array:
        return self._per_feature(self._fitted.inference.stderr)

    @property
    def tvalues(self) -> Array:
        return self._per_feature(self._fitted.inference.tvalues)

    @property
    def pvalues(self) -> Array:
        return self._per_feature(self._fitted.inference.pvalues)

    @property
    def intercept_stderr(self) -> Any:
        return self._per_target(self._fitted.inference.stderr[:, -1])

    @property
    def intercept_tvalue(self) -> Any:
        return self._per_target(self._fitted.inference.tvalues[:, -1])

    @property
    def intercept_pvalue(self) -> Any:
        return self._per_target(self._fitted.inference.pvalues[:, -1])

    @property
    def vif(self) -> Array:
        return self._fitted.inference.vif.copy()

    @property
    def r2(self) -> Any:
        return self._per_target(self._fitted.inference.r2)

    @property
    def adjusted_r2(self) -> Any:
        return self._per_target(self._fitted.inference.adjusted_r2)

    @property
    def fvalue(self) -> Any:
        return self._per_target(self._fitted.inference.fvalue)

    @property
    def f_pvalue(self) -> Any:
        return self._per_target(self._fitted.inference.f_pvalue)

    @property
    def sigma(self) -> Any:
        return self._per_target(self._fitted.inference.unit_sigma)

    @property
    def rss(self) -> Any:
        return self._per_target(likelihood.residual_squares(self._fitted.inference))

    @property
    def loglik(self) -> Any:
        return self._per_target(likelihood.log_likelihood(self._fitted.inference))

    @property
    def aic(self) -> Any:
        return self._per_target(likelihood.aic(self._fitted.inference))

    @property
    def bic(self) -> Any:
        return self._per_target(likelihood.bic(self._fitted.inference))

    @property
    def df_residual(self) -> float | None:
        return self._fitted.inference.df_residual

    @property
    def why_no_stderr(self) -> str | None:
        return self._fitted.inference.why_no_stderr or None

    def conf_int(self, level: float = 0.95, *, intercept: bool = False) -> Array:
        """Compute a confidence interval for each of `coef`.

        Parameters
        ----------
        level : float, default 0.95
        intercept : bool, default False
            Whether to put the intercept's before the p others, as in `table`.

        Returns
        -------
        ndarray of shape (p, 2) or (k, p, 2)
            The lower and the upper ends.

        Examples
        --------
        >>> import steepest
        >>> steepest.fit([0, 1, 2, 3, 4], [1, 4, 4, 8, 9]).conf_int().round(2)
        array([[1.03, 2.97]])
        """
        ends = self._fitted.inference.conf_int(as_level(level))
        chosen: Array = self._per_target(ends[:, range(-bool(intercept), ends.shape[1] - 1)])
        return chosen

    def cov(self, *, intercept: bool = False) -> Array:
        """Compute the covariance matrix of `coef`. It is robust if the model's errors are.

        Parameters
        ----------
        intercept : bool, default False
            Whether to add a first row and column for the intercept, as in `table`.

        Returns
        -------
        ndarray of shape (p, p) or (k, p, p)
            NaN in the row and the column of a coefficient that has no standard error.

        Examples
        --------
        >>> import steepest
        >>> steepest.fit([0, 1, 2, 3, 4], [1, 4, 4, 8, 9]).cov(intercept=True).round(3)
        array([[ 0.56 , -0.187],
               [-0.187,  0.093]])
        """
        covariance = self._fitted.inference.covariance(intercept)
        return covariance[0] if self._fitted.one_target else covariance

    def test(self, hypothesis: str | Sequence[str]) -> FTest:
        """Test linear restrictions on the coefficients, all together, by Wald's F.

        Parameters
        ----------
        hypothesis : str or list of str
            A term's name, such as ``"town"``, says that all its coefficients are zero. An equation,
            such as ``"TV = 2 * radio"``, relates those of `feature_names` and ``Intercept``. Commas
            separate restrictions, and any name may stand in back quotes.

        Returns
        -------
        FTest
            With `fvalue`, `pvalue`, the number of restrictions `df`, and `df_denom`. It uses the
            robust covariance if the model has one. If F is NaN, printing it says why.

        Examples
        --------
        >>> import steepest
        >>> model = steepest.fit({"town": list("aabbcc")}, [1, 2, 4, 6, 5, 8])
        >>> model.test("town")
        Test of town: F(2, 3) = 5.64, p = 0.0962
        >>> model.test("town[b] = town[c]")
        Test of town[b] = town[c]: F(1, 3) = 0.96, p = 0.3985
        """
        return f_test(self._fitted, hypothesis)

    def estimate(self, combination: str | Sequence[str], level: float = 0.95) -> Table:
        """Estimate linear combinations of the coefficients, each with its error and interval.

        Parameters
        ----------
        combination : str or list of str
            Such as ``"a - b"``, or anything else that `test` takes. A term gives a row for each of
            its coefficients, and an equation stands for its left side less its right.
        level : float, default 0.95
            Of the confidence intervals.

        Returns
        -------
        Table
            The columns "combination", "estimate", "stderr", "t", "p", "low" and "high", after
            "target" if y was 2-D. The errors are robust if the model's are.

        Examples
        --------
        >>> import steepest
        >>> model = steepest.fit({"town": list("aabbcc")}, [1, 2, 4, 6, 5, 8])
        >>> model.estimate("town[c] - town[b]")
        combination        estimate  stderr     t       p      low    high
        town[c] - town[b]    1.5000  1.5275  0.98  0.3985  -3.3613  6.3613
        """
        return estimate(self._fitted, combination, as_level(level))

    def means(
        self, categories: str | Sequence[str], pairs: bool = False, level: float = 0.95
    ) -> Table:
        """Estimate the marginal mean of each level of a category, as R's emmeans does.

        The levels of other categories are averaged equally, and numbers are held at their means.

        Parameters
        ----------
        categories : str or list of str
            Several give a mean for each combination of their levels.
        pairs : bool, default False
            Whether to give the difference of every two means instead, with Tukey's p and
            intervals. At most 300 means are compared.
        level : float, default 0.95
            Of the confidence intervals.

        Returns
        -------
        Table
            A column for each category, or the column "pair", and then the statistics of
            `estimate`. What the data do not determine is NaN.

        Examples
        --------
        >>> import steepest
        >>> model = steepest.fit({"town": list("aabbcc")}, [1, 2, 4, 6, 5, 8])
        >>> model.means("town")["estimate"]
        array([1.5, 5. , 6.5])
        >>> model.means("town", pairs=True)["p"].round(3)
        array([0.201, 0.092, 0.635])
        """
        return means(self._fitted, categories, pairs, as_level(level))

    def anova(self, type: Literal[1, 2, 3] = 2) -> Table:
        """Test each term, in an analysis of variance.

        Parameters
        ----------
        type : {2, 1, 3}, default 2
            Which terms each is tested after. 1: those before it. 2: all that do not contain it.
            3: all the others, with every level counted alike, whatever the reference levels are.

        Returns
        -------
        Table
            The columns "term", "df", "sum_sq", "mean_sq", "F" and "p", after "target" if y was
            2-D. The last row is "(residual)". F and p are robust if the model's errors are.

        Examples
        --------
        >>> import steepest
        >>> X = {"town": list("aabbcc"), "size": [1, 2, 1, 3, 2, 4]}
        >>> steepest.fit(X, [1, 2, 4, 6, 5, 8]).anova(type=1)
        term        df   sum_sq  mean_sq      F       p
        town         2   26.333   13.167  94.80  0.0104
        size         1   6.7222   6.7222  48.40  0.0200
        (residual)   2  0.27778  0.13889    n/a     n/a
        <BLANKLINE>
        Type I: each term is tested after those above it.
        """
        return anova(self._fitted, type)

    def check(
        self, X: DataLike, y: DataLike | None = None, *, weights: DataLike | None = None
    ) -> Table:
        """Test whether the noise has one variance, and is independent from row to row.

        Parameters
        ----------
        X, y, weights
            The data that were fitted, as for `robust`, but in memory and in the order of time.

        Returns
        -------
        Table
            The columns "test", "statistic" and "p", after "target" if y was 2-D. The tests are
            Breusch-Pagan in Koenker's form, Breusch-Godfrey with one lag, and Durbin-Watson
            against positive correlation. Each residual is multiplied by the root of its weight.

        Raises
        ------
        ValueError
            If these are not the fitted data, or the model has no standard errors, or it absorbed
            categories.

        Examples
        --------
        >>> import steepest
        >>> x, y = [0, 1, 2, 3, 4, 5, 6], [0, 1, 4, 9, 16, 25, 37]
        >>> tests = steepest.fit(x, y).check(x, y)
        >>> print(tests["test"][2], tests["statistic"][2].round(2), tests["p"][2].round(4))
        Durbin-Watson 0.86 0.0013
        """
        return check(self._fitted, X, y, weights)

    def table(self, level: float = 0.95) -> CoefficientTable:
        """List the intercept and the coefficients with their statistics.

        Parameters
        ----------
        level : float, default 0.95
            Of the confidence intervals.

        Returns
        -------
        dict of ndarray
            The columns "feature", "coef", "stderr", "t", "p", "lower", "upper" and "vif", after
            "target" if y was 2-D. It prints as a table, and any data frame can be made from it.
            If ``redundant="drop"`` dropped any feature, a last column, "dropped", marks those.

        Examples
        --------
        >>> import steepest
        >>> table = steepest.fit({"dose": [0, 1, 2, 3, 4]}, [1, 4, 4, 8, 9]).table()
        >>> table
                       coef  std error     t       p     2.5%   97.5%   VIF
        (intercept)  1.2000    0.74833  1.60  0.2071  -1.1815  3.5815
        dose         2.0000    0.30551  6.55  0.0072   1.0277  2.9723  1.00
        >>> table["stderr"].round(3)
        array([0.748, 0.306])
        """
        return CoefficientTable.of(self._fitted, as_level(level))

    def summary(self, level: float = 0.95) -> Report:
        """Describe the fit: `table`, with R², the F test, and why anything is undefined.

        Parameters
        ----------
        level : float, default 0.95
            Of the confidence intervals.

        Returns
        -------
        object
            It shows as text in a terminal and as HTML in a notebook; `str` gives the text, and
            `to_markdown` and `to_latex` write it. A lasso's lists only the coefficients that are
            not zero. Of more than ten targets, it shows the first three.

        Examples
        --------
        >>> import steepest
        >>> summary = steepest.fit([0, 1, 2, 3, 4], [1, 4, 4, 8, 9]).summary()
        >>> print(str(summary).splitlines()[0])
        Least squares on 5 rows and 1 feature
        """
        return summarize(self._fitted, as_level(level))

    def predict_interval(
        self,
        X: DataLike,
        level: float = 0.95,
        *,
        kind: Literal["prediction", "confidence"] = "prediction",
        weights: DataLike | None = None,
        unseen: Unseen = "raise",
    ) -> tuple[Array, Array]:
        """Compute an interval round each prediction.

        Parameters
        ----------
        X : array_like, data frame or dict of shape (m, n)
            As for `predict`.
        level : float, default 0.95
        kind : {"prediction", "confidence"}, default "prediction"
            Where a new observation will fall, or where the mean of such observations lies.
        weights : array_like of shape (m,), optional
            The new rows' precision weights. Only "prediction" depends on them. By default, the one
            weight that the fitted rows had; if theirs were unequal, these must be given.
        unseen : {"raise", "nan", "average"}, default "raise"
            As for `predict`. "average" needs ``kind="confidence"``: the interval is then for the
            average over the fitted levels, and says nothing of the new level's own effect.

        Returns
        -------
        lower, upper : ndarray of shape (m,) or (m, k)
            NaN if the model has no standard errors, and wherever `predict` gives NaN. If some
            features were redundant in the fit, a row that breaks their relation also gets NaN.

        Examples
        --------
        >>> import numpy as np, steepest
        >>> model = steepest.fit([0, 1, 2, 3, 4], [1, 4, 4, 8, 9])
        >>> np.round(model.predict_interval([2]), 2).ravel()
        array([1.83, 8.57])
        >>> np.round(model.predict_interval([2], kind="confidence"), 2).ravel()
        array([3.83, 6.57])
        """
        fit, predictor = self._fitted.inference, self._fitted.predictor
        lower, upper = predictor.interval(fit, X, level, kind, weights, unseen)
        return self._per_row(lower), self._per_row(upper)

    @points_to_rows
    def robust(
        self,
        X: DataLike | Lazy,
        y: DataLike | None = None,
        kind: Literal["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"] | None = None,
        *,
        cluster: Any = None,
        lags: int | None = None,
        on: Any = None,
        by: Any = None,
        weights: DataLike | None = None,
        absorb: Any = None,
    ) -> Self:
        """Get the same model with errors that hold when the noise is unequal or correlated.

        Parameters
        ----------
        X, y, weights : array_like or data frame
            The data that were fitted, in any order of rows. A model keeps no copy of them. y and
            the weights may be left out if the fit took them from columns of X. X may be a lazy
            source. With lags or absorbed categories, its columns in use are held in memory.
        kind : {"HC3", "HC2", "HC1", "HC0", "cluster", "HAC"}, optional
            HC3 corrects each residual for its row's leverage, and is the safest on few rows. It is
            the default, unless categories were absorbed: then HC1 is. `cluster` and `lags` imply
            their kinds.
        cluster : str, array_like or a list of two of those, optional
            By column name, or a label for each row. The noise may be correlated within a cluster.
        lags : int, optional
            For Newey and West's errors: the noise may be correlated between rows up to so far
            apart in time. Without `on`, the rows must be in the order of time.
        on : str or array_like, optional
            For `lags`: each row's time, as numbers or dates. A lag is a step from one of the times
            that occur to the next. A model that absorbed categories needs it.
        by : str, array_like or a list of those, optional
            For `lags` in a panel: each row's unit. Only rows of one unit are paired.
        absorb
            As for `predict`.

        Returns
        -------
        Model
            Its errors, tests and intervals are robust. They are NaN where they depend on a row of
            leverage 1, which the fit must pass through. This model is unchanged.

        Raises
        ------
        ValueError
            If these are not the fitted data, or the model has no standard errors.

        Examples
        --------
        >>> import steepest
        >>> x, y = [0, 1, 2, 3, 4], [1, 4, 4, 8, 9]
        >>> steepest.fit(x, y).robust(x, y, "HC1").stderr.round(3)
        array([0.163])
        """
        fitted, weights = self._fitted, self._fitted.weights_or_own(weights)
        arguments = X, y, kind, cluster, lags, weights, absorb, on, by
        if is_source(X):
            found = on_sources.robust(fitted, *arguments)
        else:
            found = measure(fitted.predictor, fitted.inference, *arguments)
        return type(self)(replace(fitted, robust=found))

    def residuals(
        self,
        X: DataLike,
        y: DataLike | None = None,
        *,
        unseen: Unseen = "raise",
        absorb: Any = None,
    ) -> Array:
        """Compute y minus its prediction, on the fitted rows or any others.

        Parameters
        ----------
        X, y
            As for `score`.
        unseen, absorb
            As for `predict`.

        Returns
        -------
        ndarray of shape (m,) or (m, k)
            NaN for incomplete rows, if the model was fitted with ``missing="drop"``.

        Examples
        --------
        >>> import steepest
        >>> x, y = [0, 1, 2, 3, 4], [1, 4, 4, 8, 9]
        >>> steepest.fit(x, y).residuals(x, y).round(6)
        array([-0.2,  0.8, -1.2,  0.8, -0.2])
        """
        return self._per_row(diagnostics.residuals(self._fitted, X, y, unseen, absorb))

    def influence(
        self,
        X: DataLike,
        y: DataLike | None = None,
        *,
        weights: DataLike | None = None,
        absorb: Any = None,
    ) -> Table:
        """Measure how unusual each fitted row is, and how much it moves the fit.

        Parameters
        ----------
        X, y, weights, absorb
            The data that were fitted, as for `robust`.

        Returns
        -------
        Table
            The columns "fitted", "residual", "leverage", "studentized" (by the σ of the other
            rows) and "cooks_distance", with NaN for a row that the fit left out. If y was 2-D, the
            targets follow each other, and the columns "target" and "row" come first.

        Raises
        ------
        ValueError
            If these are not the fitted data, or the model has no standard errors.

        Examples
        --------
        >>> import steepest
        >>> x, y = [0, 1, 2, 3, 4], [1, 4, 4, 8, 9]
        >>> steepest.fit(x, y).influence(x, y)["cooks_distance"].round(3)
        array([0.08 , 0.21 , 0.241, 0.21 , 0.08 ])
        """
        columns = diagnostics.influence(self._fitted, X, y, weights, absorb)
        return Table(self._targets.stack_rows(columns))

    def save(self, path: archive.File) -> None:
        """Write the model to a file that `steepest.load` reads. It holds none of the rows.

        Parameters
        ----------
        path : str, path-like or binary file object
            A file object is left open, and need not seek.

        Examples
        --------
        >>> import steepest
        >>> steepest.fit([0, 1, 2], [1, 3, 5]).save("line.npz")
        >>> steepest.load("line.npz").predict([10])
        array([21.])
        """
        archive.write(path, model_fields(self._fitted))

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> Any:
            return missing_attribute(self, name, Model, "model")

    def __getstate__(self) -> dict[str, Any]:
        return pickles.pack(model_fields(self._fitted))

    def __setstate__(self, state: Any) -> None:
        vars(self).update(_fitted=read_model(pickles.unpack(state)))

    def __repr__(self) -> str:
        return describe_model(self._fitted)
