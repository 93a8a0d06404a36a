"""Drawn problems with enough targets to fill strips and bundles, sent through every route."""

import dataclasses

import numpy as np
import pytest

from tests.differential.cases import draw
from tests.differential.test_differential import failures
from tests.differential.test_many import check_many

pytestmark = pytest.mark.filterwarnings(
    "ignore::steepest.RankWarning", "ignore:.* for every target"
)

SEEDS = [seed for seed in range(4) if not draw(seed).flaw]


def with_many_targets(seed):
    """The case's own targets come last, with their gaps. The others differ in size and in level."""
    case, rng = draw(seed), np.random.default_rng(seed)
    targets = (40, 47, 65)[seed % 3]
    own = case.y.reshape(case.rows, -1)
    count = targets - own.shape[1]
    others = np.nan_to_num(own[:, :1]) * rng.normal(size=count)
    others += rng.normal(size=others.shape) + rng.choice([0, 1000], count)
    others = np.round(1024 * others) * 2.0 ** rng.integers(-30, 10, count)
    return dataclasses.replace(case, targets=targets, y=np.c_[others, own])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_route_agrees_with_the_oracle(seed):
    assert not list(failures(with_many_targets(seed)))


@pytest.mark.parametrize("seed", SEEDS)
def test_many_fits_agree_with_the_oracle(seed):
    check_many(with_many_targets(seed))
