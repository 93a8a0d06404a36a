"""The list of the passes over the data: the only logic that exists twice, in C++ and in numpy."""

from steepest._backend.reference import (
    algebra,
    compensated,
    coordinate,
    effects,
    gradient,
    gram,
    grouped,
    groups,
    leverage,
    predict,
    quadratic,
    rmatvec,
    scan,
    scores,
    small,
    sorting,
    sparse,
    stochastic,
    windows,
    zscore,
)


class Backend:
    """The numpy backend, and the type of every backend. The native one has the same names."""

    multiply = staticmethod(algebra.multiply)
    invert_upper = staticmethod(algebra.invert_upper)
    inverse_cholesky = staticmethod(algebra.inverse_cholesky)
    banded_cholesky = staticmethod(algebra.banded_cholesky)
    pivoted_cholesky = staticmethod(algebra.pivoted_cholesky)
    solve_transposed = staticmethod(algebra.solve_transposed)
    reduce_rows = staticmethod(algebra.reduce_rows)
    fold_rows = staticmethod(algebra.fold_rows)
    pivoted_qr = staticmethod(algebra.pivoted_qr)
    bidiagonalize = staticmethod(algebra.bidiagonalize)
    compensated_gradient = staticmethod(compensated.compensated_gradient)
    descend_coordinates = staticmethod(coordinate.descend_coordinates)
    level_sums = staticmethod(effects.level_sums)
    crosstab = staticmethod(effects.crosstab)
    eliminate = staticmethod(effects.eliminate)
    back_substitute = staticmethod(effects.back_substitute)
    gradient = staticmethod(gradient.gradient)
    cost = staticmethod(gradient.cost)
    step = staticmethod(gradient.step)
    descend = staticmethod(gradient.descend)
    cross_products = staticmethod(gram.cross_products)
    transformed_cross_products = staticmethod(gram.transformed_cross_products)
    grouped_products = staticmethod(grouped.grouped_products)
    fit_groups = staticmethod(groups.fit_groups)
    leave_one_out = staticmethod(leverage.leave_one_out)
    predict = staticmethod(predict.predict)
    descend_quadratic = staticmethod(quadratic.descend_quadratic)
    rmatvec = staticmethod(rmatvec.rmatvec)
    nan_rows = staticmethod(scan.nan_rows)
    all_finite = staticmethod(scan.all_finite)
    add_scores = staticmethod(scores.add_scores)
    moving_sums = staticmethod(scores.moving_sums)
    fit_small = staticmethod(small.fit_small)
    group_rows = staticmethod(sorting.group_rows)
    factorize = staticmethod(sorting.factorize)
    sparse_predict = staticmethod(sparse.sparse_predict)
    sparse_gradient = staticmethod(sparse.sparse_gradient)
    sparse_products = staticmethod(sparse.sparse_products)
    sparse_moments = staticmethod(sparse.sparse_moments)
    sparse_gram = staticmethod(sparse.sparse_gram)
    sparse_compensated_gradient = staticmethod(sparse.sparse_compensated_gradient)
    descend_stochastic = staticmethod(stochastic.descend_stochastic)
    fit_windows = staticmethod(windows.fit_windows)
    whiten_windows = staticmethod(windows.whiten_windows)
    statistics = staticmethod(zscore.statistics)
    affine = staticmethod(zscore.affine)
