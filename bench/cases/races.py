"""Our calls, each with its peers. A case puts one of these races on some data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bench import ours
from bench.case import Contender, Peer
from bench.data import FOLDS
from bench.peers import by_hand, packages
from bench.peers.packages import LINEAR, SKLEARN, held_out_errors, sklearn

OURS = "steepest.sklearn"
BOX = (-0.05, 0.1)


class Race(NamedTuple):
    ours: Contender
    peers: Sequence[Peer]

    def beside(self, *peers: Peer) -> "Race":
        return Race(self.ours, [*self.peers, *peers])


def estimator(name: str, iterates: bool = False, **parameters: Any) -> Race:
    """Our estimator, and its parent on the same input."""
    parent = ours.estimator(f"{LINEAR}.{name}", **parameters)
    return Race(ours.estimator(f"{OURS}.{name}", **parameters), packages.parent(parent, iterates))


def transformer(name: str, **parameters: Any) -> Race:
    parent = Peer(SKLEARN, ours.transformer(f"sklearn.preprocessing.{name}", **parameters))
    return Race(ours.transformer(f"{OURS}.{name}", **parameters), [parent])


def robust(kind: str, with_fit: bool = False) -> Race:
    """Without the fit, statsmodels has a start: it keeps the pseudo-inverse and the residuals."""
    return Race(ours.robust(kind, with_fit), [packages.robust(kind, with_fit)])


def influence(with_fit: bool = False) -> Race:
    return Race(ours.influence(with_fit), [packages.influence(with_fit)])


_PATHS = {"iterates": True, "answer": held_out_errors, "alphas": lambda p: p.lassos}
_RIDGES = {"alphas": ours.RIDGES, "cv": packages.our_folds, "scoring": "neg_mean_squared_error"}

EXACT = Race(ours.fit(), [*sklearn("LinearRegression"), by_hand.normal_equations()])
RIDGE = Race(ours.fit(ridge=1.0), [*sklearn("Ridge"), by_hand.normal_equations(ridge=1.0)])
LASSO = Race(
    ours.fit(lasso=ours.last_lasso),
    [*sklearn("Lasso", iterates=True, alpha=ours.last_lasso), packages.SKGLM, by_hand.LASSO],
)
BOUNDS = Race(ours.fit(bounds=BOX), [by_hand.bounded(*BOX)])
LASSO_SEARCH = Race(
    ours.lasso_search,
    [*sklearn("LassoCV", cv=packages.our_folds, **_PATHS), packages.ADELIE, by_hand.LASSO_SEARCH],
)
RIDGE_SEARCH = Race(ours.ridge_search, [*sklearn("RidgeCV", **_RIDGES), by_hand.RIDGE_SEARCH])
ABSORB = Race(ours.absorb, [packages.FEREG])
PREDICT_CLASS = Race(
    ours.predictor(f"{OURS}.Ridge"), [Peer(SKLEARN, ours.predictor(f"{LINEAR}.Ridge"))]
)
LASSO_CLASS = estimator("Lasso", iterates=True, alpha=ours.last_lasso)
LASSO_CV = estimator("LassoCV", cv=FOLDS, **_PATHS)
ELASTIC_NET_CV = estimator("ElasticNetCV", cv=FOLDS, **_PATHS)
POSITIVE = estimator("LinearRegression", positive=True).beside(by_hand.bounded(0, np.inf))
SGD = estimator("SGDRegressor", iterates=True, random_state=0)
