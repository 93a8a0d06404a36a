"""Arrays as users hold them, and what `fit` says of bad ones."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import RankWarning, fit

pytestmark = pytest.mark.usefixtures("backend")


def unaligned(a):
    copy = np.empty(a.nbytes + 1, "u1")[1:].view(a.dtype).reshape(a.shape)
    copy[...] = a
    return copy


FORMS = {
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "columns": np.asfortranarray,
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    "masked": np.ma.masked_invalid,
    "matrix": lambda a: a.reshape(len(a), -1).view(np.matrix),
}
TYPES = [">f8", ">i4", "?", "f2", "f4", "g", "i1", "u2", "u8", "O"]
FORMS |= {kind: lambda a, kind=kind: a.astype(kind) for kind in TYPES}


def results(X, y, weights):
    model, w = fit(X, y, weights=weights), [1, 2, 3]
    return [
        model.coef,
        model.predict(X),
        model.score(X, y, weights),
        fit(X, y, degree=2, ridge=1, missing="drop").coef,
        steepest.zscore_normalize_features(X)[0],
        steepest.polynomial_features(X),
        steepest.compute_gradient(X, y, w, 1)[1],
        steepest.predict(X, w, 1),
    ]


@pytest.mark.parametrize("form", [*FORMS, "memmap"])
def test_any_array_is_as_good_as_a_clean_one(rng, form, tmp_path):
    clean = [rng.integers(0, 2, shape).astype(float) for shape in [(40, 3), 40, 40]]
    if form == "memmap":
        for k, a in enumerate(clean):
            np.save(tmp_path / f"{k}.npy", a)
        held = [np.load(tmp_path / f"{k}.npy", mmap_mode="r") for k in range(3)]
    else:
        held = [FORMS[form](a.copy()) for a in clean]
    for ours, expected in zip(results(*held), results(*clean), strict=True):
        assert_allclose(np.ravel(ours), np.ravel(expected), atol=1e-12)
    for a, b in zip(held, clean, strict=True):
        assert_array_equal(np.ravel(a), np.ravel(b))


X, y = [[1, 2], [3, 5], [4, 4]], [1, 2, 4]


@pytest.mark.parametrize("method", ["exact", "cg"])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X": [[1, 2], [3, np.nan], [4, 4]]}, "X contains NaN in row 1, column 1; missing='drop'"),
        ({"X": [[1, 2], [3, 5], [-np.inf, 4]]}, "X contains -inf in row 2, column 0$"),
        ({"X": [[1, 2], [3, "a"], [4, 4]]}, "X must .* the text 'a' in row 1, column 1"),
        ({"X": np.array(X, str)}, "X must hold real numbers, not text"),
        ({"X": np.array(X, complex)}, "not complex"),
        ({"X": np.array(X, "M8[D]")}, "X holds dates"),
        ({"X": np.ma.masked_equal(X, 5)}, "X contains NaN in row 1, column 1; missing="),
        ({"y": scipy.sparse.csr_array(X)}, "sparse"),
        ({"X": [[1, 2], [3], [4, 4]]}, "rectangular"),
        ({"X": np.ones((3, 2, 2))}, "1-D or 2-D"),
        ({"X": np.ones((3, 0)), "intercept": False}, "nothing to fit"),
        ({"X": np.ones((0, 2)), "y": []}, "X has no rows"),
        ({"y": [1, 2]}, "X has 3 rows, but y has 2"),
        ({"y": [1, None, 2]}, "y contains NaN in row 1"),
        ({"weights": [1, np.inf, 1]}, "weights contains inf in row 1"),
        ({"weights": [1, -1, 1]}, "weights must not be negative, but row 1"),
        ({"weights": [0, 0, 0]}, "all zero"),
        ({"ridge": -1}, "ridge must not be negative"),
        ({"degree": 1.5}, "degree must be an integer"),
        ({"degree": 0}, "degree must be at least 1"),
        ({"degree": 2, "terms": [0]}, "not both"),
        ({"missing": "skip"}, "missing must be"),
        ({"method": "sgd"}, "method must be"),
        ({"learning_rate": 0.1}, "needs method='descent'"),
        ({"callback": 3}, "callback"),
    ],
)
def test_bad_input_is_named(given, message, method):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(**{"X": X, "y": y, "method": method, **given})


@pytest.mark.parametrize("layout", ["columns", "strided", "list", "f4"])
def test_dropping_rows(rng, layout):
    X, Y, weights = rng.integers(0, 99, (30, 3)) / 4, rng.normal(size=(30, 2)), rng.random(30)
    X[0, 1] = Y[1, 1] = weights[2] = np.nan
    X[1, :2] = np.inf, -np.inf
    with pytest.warns(UserWarning, match="left out 1 row for every target"):
        model = fit(FORMS[layout](X), Y, weights=weights, missing="drop")
    assert (model.n_rows, model.n_dropped) == (27, 3)
    assert_allclose(model.coef, fit(X[3:], Y[3:], weights=weights[3:]).coef, rtol=1e-12)
    assert model.score(X, Y, weights) == pytest.approx(model.score(X[3:], Y[3:], weights[3:]))
    X[20, :2] = np.inf, -np.inf
    with pytest.raises(ValueError, match="inf in row 20, column 0"):
        fit(FORMS[layout](X), Y[:, [1, 1]], missing="drop")


def test_one_dimension_at_predict():
    assert_allclose(fit(X, y).predict([3, 5]), [2])
    assert_allclose(fit([0, 1], [1, 3]).predict([3, 5]), [7, 11])
    assert_allclose(fit([0, 1], [1, 3]).predict(3), [7])
    with pytest.raises(ValueError, match="X has 3 columns, but the model was fitted on 2"):
        fit(X, y).predict([1, 2, 3])


def test_a_pickle_holds_no_data(rng):
    X, y = rng.normal(size=(5000, 2)), rng.normal(size=5000)
    model = fit(X, y, degree=2)
    expected, saved = model.predict(X), pickle.dumps(model)
    assert len(saved) < 5000
    assert_array_equal(pickle.loads(saved).predict(X), expected)
    assert repr(pickle.loads(saved)) == repr(model)


@pytest.mark.parametrize("overlapping", [True, False])
def test_the_rank_warning_is_short(rng, overlapping):
    X = rng.normal(size=(200, 30))
    with pytest.warns(RankWarning, match="'x0', .* depend on each other") as caught:
        fit(np.hstack([X, X + overlapping * X[:, :1]]), X[:, 0])
    assert len(caught) == 1 and len(str(caught[0].message)) < 250


@pytest.mark.parametrize("degree", [1, 2])
def test_bare_arrays_with_weights_fit_as_lists_do(degree):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(30, 2)), rng.normal(size=30), rng.integers(3, size=30) / 2
    bare = steepest.fit(X, y, weights=weights, degree=degree)
    listed = steepest.fit(X.tolist(), y.tolist(), weights=weights.tolist(), degree=degree)
    np.testing.assert_array_equal(bare.coef, listed.coef)
    np.testing.assert_array_equal(bare.predict(X[0]), listed.predict(X[0].tolist()))
    with pytest.raises(ValueError, match="weights are all zero"):
        steepest.fit(X, y, weights=0 * weights, degree=degree)
