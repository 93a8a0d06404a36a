"""A pytest plugin that runs scikit-learn's own tests on our classes."""

import pytest
from sklearn import linear_model, preprocessing

from steepest import sklearn as ours
from steepest.sklearn._validation import VERSION

# The tests that must fail, each with its reason. Any other failure is ours.
_OVERWRITES = "it expects copy_X=False to centre the caller's dense X in place; we never write to X"
_LAST_BIT = "it expects a fit of ours and one of the parent's to agree to the last bit"
_STEPS = "it counts the steps of descent, or expects a warning that descent will not converge"
_ROUGH = "it expects our exact answer to equal the one that the parent stops at, by its tol"
EXCEPTIONS = {
    "test_inplace_data_preprocessing[42-True-None]": _OVERWRITES,
    "test_inplace_data_preprocessing[42-False-None]": _OVERWRITES,
    "test_raises_value_error_if_positive_and_sparse": "it expects an error, and we fit such data",
    "test_check_input_false": "it expects check_input=False to fail on X stored by rows",
    "test_enet_nonfinite_params": "it expects the parent's words for numbers near 1e308",
    "test_lasso_dual_gap": "it compares two gaps to seven digits, and both are rounding noise",
    "test_lassoCV_does_not_set_precompute": "it counts calls of Lasso.fit, and we need none",
    "test_enet_float_precision": _ROUGH,
    "test_elasticnet_precompute_gram_weighted_samples": _ROUGH,
    "test_enet_copy_X_False_check_input_False": _OVERWRITES,
}
# These pass or fail as the rounding falls. test_sgd.py compares the two to nine digits.
ROUNDING = {
    "test_late_onset_averaging_not_reached[SGDRegressor]",
    "test_validation_set_not_used_for_training[SGDRegressor]",
}
# These fail in the cases that we solve exactly. Their names and cases differ between versions.
DESCENT = {
    "test_enet_coordinate_descent",
    "test_enet_coordinate_descent_raises_convergence",
    "test_enet_coordinate_descent_sparse",
    "test_sparse_enet_coordinate_descent",
    "test_sparse_input_convergence_warning",
    "test_warm_start_convergence",
    "test_warm_start_convergence_with_regularizer_decrement",
}
if VERSION < (1, 8):
    DESCENT.add("test_enet_l1_ratio")

for module in (linear_model, preprocessing):
    for name in ours.__all__:
        if hasattr(module, name):
            setattr(module, name, getattr(ours, name))


def pytest_collection_modifyitems(items):
    for item in items:
        # The tests of SGD take the class from its package, and wrap it under the same name.
        source = linear_model if item.module.__name__.endswith("test_sgd") else item.module
        swapped = vars(source).keys() & set(ours.__all__)
        assert swapped and all(getattr(source, n) is getattr(ours, n) for n in swapped)
        if reason := EXCEPTIONS.get(item.name) or EXCEPTIONS.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
        elif item.name in ROUNDING:
            item.add_marker(pytest.mark.xfail(reason=_LAST_BIT, raises=AssertionError))
        elif item.originalname in DESCENT:
            unmet = AssertionError, pytest.fail.Exception
            item.add_marker(pytest.mark.xfail(reason=_STEPS, raises=unmet))
