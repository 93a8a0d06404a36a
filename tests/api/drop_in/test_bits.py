"""On small data an estimator predicts with the bits of its parent in scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

pd = pytest.importorskip("pandas")
linear_model = pytest.importorskip("sklearn.linear_model")
ours = pytest.importorskip("steepest.sklearn")

NAMES = [name for name in ours.__all__ if hasattr(linear_model, name)]
FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: (3 * X).astype(int),
    "lists": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "mixed frame": lambda X: pd.DataFrame(X).astype({0: bool, 1: int}),
    "sparse": sparse.csr_matrix,
}


@pytest.mark.parametrize("name", [name for name in NAMES if name[0].isupper()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_small_predictions_have_the_parents_bits(backend, rng, name):
    X = rng.normal(size=(99, 7))
    y = X @ rng.normal(size=7) + 3 + rng.normal(size=99)
    for form in FORMS.values():
        model = getattr(ours, name)().fit(form(X), y)
        expected = getattr(linear_model, name).predict(model, form(X))
        assert_array_equal(model.predict(form(X)), expected, strict=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_course_finds_its_dot_product_equal_to_predict(backend, rng):
    X = rng.normal(size=(99, 4))
    sgd = ours.SGDRegressor(random_state=0).fit(X, X @ [110, -21, -32, -38] + 363)
    assert (np.dot(X, sgd.coef_) + sgd.intercept_ == sgd.predict(X)).all()
