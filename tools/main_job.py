"""Scale, descend, predict and fit with the installed package: main_job.py BACKEND [ISA]."""

import sys
from pathlib import Path

import numpy as np

import steepest

info = steepest.backend_info()
print(f"Python {sys.version.split()[0]}, numpy {np.__version__}, {info}")
assert "site-packages" in Path(steepest.__file__).parts, f"not installed: {steepest.__file__}"
assert info[: len(sys.argv) - 1] == tuple(sys.argv[1:]), f"expected {sys.argv[1:]}"

slopes = np.arange(1.0, 12.0)
for order in "CF":
    X = np.asarray(np.random.default_rng(0).normal(50, slopes, (20_000, 11)), order=order)
    y = X @ slopes + 7
    scaled, _, sigma = steepest.zscore_normalize_features(X)
    w, b, _ = steepest.gradient_descent(scaled, y, np.zeros(11), 0.0, alpha=0.5, verbose=False)
    np.testing.assert_allclose(w / sigma, slopes, rtol=1e-9)
    np.testing.assert_allclose(steepest.predict(scaled, w, b), y, rtol=1e-9)
    np.testing.assert_allclose(steepest.fit(X, y).coef, slopes, rtol=1e-11)
