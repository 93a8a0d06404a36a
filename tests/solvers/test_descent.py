"""Descent's weights and whole history against the same steps in extended precision."""

import warnings
from functools import cache

import numpy as np
import pytest

import steepest
from steepest._solvers import cost as work
from steepest._solvers.cost import Stepping, Work
from steepest._solvers.iterative.objective import Objective
from tests.wide import Wide


def plain_steps(X, y, theta, alpha, steps):
    """The textbook's loop in float64."""
    A = np.c_[X, np.ones(len(X))]
    errors, history = A @ theta - y, np.empty(steps)
    for step in range(steps):
        theta = theta - alpha * (errors @ A) / len(A)
        errors = A @ theta - y
        history[step] = errors @ errors / (2 * len(A))
    return theta, history


def exact_steps(X, y, theta, alpha, steps):
    """A step multiplies (θ, -1) by a matrix, so its k-th power extends a path of k steps to 2k."""
    Z = Wide(np.c_[X, np.ones(len(X)), y])
    rates = np.append(np.full(len(theta), alpha), 0)
    power = np.eye(len(rates)) - rates[:, None] * (Z.T @ Z) / len(X)
    path = power @ np.append(theta, -1)[:, None]
    while (taken := path.high.shape[1]) < steps:
        path, power = Wide.hstack([path, power @ path[:, : steps - taken]]), power @ power
    # Once the errors are known, nothing cancels.
    return path.high[:-1, -1], np.square((Z @ path).high).sum(axis=0) / (2 * len(X))


def problems():
    """X, y, the start, the rate as a share of the limit, and the steps."""
    rng = np.random.default_rng(0)
    Z, noise, w = rng.normal(size=(200, 5)), rng.normal(size=200), rng.normal(size=5)
    raw = (Z + Z[:, :1] + 4) * [1e3, 1, 1e-2, 30, 1]
    stamps = Z + np.array([1.7e9, 0, 0, 0, 0])
    cubic = np.arange(20.0)[:, None] ** [1, 2, 3]
    wide, zeros = rng.normal(size=(12, 30)), np.zeros(6)
    # Too many parameters for a Krylov basis to end by spanning them all.
    many = rng.normal(size=(300, 120)) + rng.normal(size=(300, 1))
    slopes, origin = rng.normal(size=120), np.zeros(121)
    uneven, errors = (many + 3) * 10 ** rng.uniform(-2, 2, 120), rng.normal(size=300)
    return {
        "many": (many, many @ slopes + errors, origin, 0.5, 1000),
        "many, unscaled": (uneven, uneven @ slopes + errors, origin, 0.95, 1000),
        "many, diverging": (many, many @ slopes + errors, origin, 1.01, 1000),
        "many, near-perfect": (many - many.mean(1)[:, None], 1e-7 * errors, origin + 1, 0.8, 600),
        "many, perfect": (many[:60], errors[:60], origin, 0.9, 3000),
        "many, from far away": (many, errors, origin + 1e9 * np.r_[slopes, 1], 0.9, 1500),
        "scaled": (Z, Z @ w + noise, zeros, 0.1, 1000),
        "unscaled": (raw, raw @ w + noise, zeros, 0.9, 3000),
        "timestamps": (stamps, Z @ w + noise, zeros, 0.5, 500),
        "offset target": (Z, Z @ w + noise + 1e9, zeros, 0.3, 500),
        "diverging": (raw, raw @ w + noise, zeros, 1.05, 1500),
        "falling, then diverging": (Z, Z @ w + 1e-4 * noise, zeros, 1.002, 2000),
        "near-perfect": (Z, Z @ w + 1e-7 * noise, zeros, 0.2, 1000),
        "near-perfect, unscaled": (raw, raw[:, 0] * 3 + 1e-6 * noise, zeros, 0.5, 1000),
        "perfect": (Z, Z @ w + 2, zeros, 0.05, 1000),
        "from the answer": (Z, Z @ w + 1e-5 * noise, np.r_[w, 0], 0.5, 300),
        "from far away": (Z, Z @ w + noise, np.full(6, 1e9), 0.5, 300),
        "cubic": ((cubic - cubic.mean(0)) / cubic.std(0), cubic[:, 1], zeros[:4], 0.9, 15_000),
        "wide": (wide, noise[:12], np.zeros(31), 0.5, 200),
    }


def errors(found, exact):
    (theta, history), (true_theta, true_history) = found, exact
    weights = np.linalg.norm(theta - true_theta) / np.linalg.norm(true_theta)
    return np.array([weights, np.abs(history / true_history - 1).max()], float)


@cache
def reference(name):
    X, y, theta, share, steps = problems()[name]
    alpha = share * 2 * len(X) / np.linalg.norm(np.c_[X, np.ones(len(X))], 2) ** 2
    exact, plain = (take(X, y, theta, alpha, steps) for take in (exact_steps, plain_steps))
    return alpha, exact, np.maximum(1e-9, 10 * errors(plain, exact))


WAYS = {
    "passes": Stepping(hessian=False, krylov=False),
    "Hessian": Stepping(hessian=True, krylov=False),
    "Krylov": Stepping(hessian=False, krylov=True),
    "Krylov on the Hessian": Stepping(hessian=True, krylov=True),
    "Krylov, then passes": Stepping(hessian=False, krylov=True),
    "Krylov with restarts": Stepping(hessian=False, krylov=True),
}


@pytest.fixture(params=WAYS)
def way(request, monkeypatch):
    monkeypatch.setattr(Work, "stepping", lambda *_, **__: WAYS[request.param])
    monkeypatch.setattr(Work, "hessian_pays", lambda *_: False)
    if "restarts" in request.param:
        monkeypatch.setattr(work, "_MOST_VECTORS", 25)
        monkeypatch.setattr(Work, "restart_pays", lambda *_: True)
    if "then" in request.param:
        monkeypatch.setattr(work, "_MOST_VECTORS", 10)
        monkeypatch.setattr(Work, "restart_pays", lambda *_: False)


@pytest.mark.parametrize("name", problems())
def test_weights_and_history(name, way, backend):
    X, y, theta, share, steps = problems()[name]
    alpha, exact, allowed = reference(name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        w, b, history = steepest.gradient_descent(
            X, y, theta[:-1], theta[-1], alpha=alpha, num_iters=steps, verbose=False
        )
    assert [warning.category for warning in caught] == [steepest.DivergenceWarning] * (share > 1)
    found = errors((np.r_[w, b], np.array(history)), exact)
    assert (found <= allowed).all(), (found, allowed)


@pytest.mark.parametrize(
    ("shape", "steps", "expected"),
    [
        ((2000, 10), 1000, "Hessian"),
        ((2000, 100), 1, "passes"),
        ((2000, 20_000), 1000, "Krylov"),
        ((20_000, 2000), 1000, "Krylov"),
        ((10**6, 800), 10**3 * 4, "Krylov on the Hessian"),
    ],
)
def test_each_way_has_shapes_on_which_it_is_cheapest(shape, steps, expected):
    assert Work(*shape).stepping(steps, False, False) == WAYS[expected]


def test_a_thousand_steps_take_a_few_dozen_passes(rng, monkeypatch):
    passes, real = [], Objective._evaluate
    monkeypatch.setattr(Objective, "_evaluate", lambda *given: passes.append(1) or real(*given))
    X = rng.normal(size=(300, 3000)) + rng.normal(size=(300, 1))
    steepest.gradient_descent(X, X[:, 0], np.zeros(3000), 0, alpha=5e-4, verbose=False)
    assert len(passes) < 40


@pytest.mark.parametrize("name", ["scaled", "many", "near-perfect"])
@pytest.mark.parametrize("stop", [1, 32, 33, 140])
def test_tol_ends_at_the_first_slight_step(name, stop, way, backend):
    X, y, theta, _, _ = problems()[name]
    alpha = reference(name)[0] / 10
    expected, history = exact_steps(X, y, theta, alpha, stop)
    falls = -np.diff(history, prepend=y @ y / (2 * len(y)))
    w, b, found = steepest.gradient_descent(
        X, y, theta[:-1], 0, alpha=alpha, tol=float(falls[-1]) * 1.0001, verbose=False
    )
    assert len(found) == stop
    assert (errors((np.r_[w, b], np.array(found)), (expected, history)) < 1e-9).all()


def test_tol_with_the_users_own_functions(capsys):
    X, y, theta, _, _ = problems()["scaled"]
    given = X, y, theta[:-1], 0.0
    ours = steepest.gradient_descent(*given, alpha=0.1, tol=1e-3)
    printed = capsys.readouterr().out
    own = lambda *arguments: steepest.compute_cost(*arguments)  # noqa: E731
    theirs = steepest.gradient_descent(*given, own, alpha=0.1, tol=1e-3)
    np.testing.assert_allclose(theirs[2], ours[2], rtol=1e-12)
    assert capsys.readouterr().out == printed and printed.count("Iteration") == 1
    assert len(steepest.gradient_descent(*given, own, alpha=0.1, tol=1e9)[2]) == 1


def test_tol_says_when_it_is_not_met_and_when_the_cost_rises(way):
    X, y, theta, _, _ = problems()["scaled"]
    with pytest.warns(steepest.ConvergenceWarning, match="at step 5;"):
        steepest.gradient_descent(X, y, theta[:-1], 0, alpha=0.1, num_iters=5, tol=1e-9)
    with pytest.warns(steepest.DivergenceWarning):
        assert len(steepest.gradient_descent(X, y, theta[:-1], 0, alpha=1e30, tol=0)[2]) == 1
    with pytest.raises(ValueError, match="tol must not be negative"):
        steepest.gradient_descent(X, y, theta[:-1], 0, tol=-1)


@pytest.mark.parametrize("options", [{}, {"ridge": 5.0}, {"intercept": False}], ids=str)
def test_fit_by_descent_reaches_the_exact_answer(options, way, backend, rng):
    X, y = rng.normal(size=(400, 60)) * 10 ** rng.uniform(-2, 2, 60), rng.normal(size=(400, 2))
    options = {"weights": rng.uniform(0.5, 2, 400), **options}
    found = steepest.fit(X, y, method="descent", **options)
    assert found.converged
    np.testing.assert_allclose(found.coef, steepest.fit(X, y, **options).coef, rtol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_a_basis_that_runs_out_of_directions(seed, way, backend):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(20, 3))[:, [0, 1, 2, 2]], rng.normal(5, 1, 20)
    theta, history = steepest.course.octave.gradientDescent(X, y, np.zeros(4), 0.1, 2000)
    np.testing.assert_allclose(theta, np.linalg.lstsq(X, y, rcond=None)[0], rtol=1e-10)
    np.testing.assert_allclose(history[-1], np.mean((X @ theta - y) ** 2) / 2, rtol=1e-12)
