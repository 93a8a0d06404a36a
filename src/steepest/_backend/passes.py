"""The list of the passes over the data: the only logic that exists twice, in C++ and in numpy."""

from steepest._backend.reference.compensated import compensated_gradient
from steepest._backend.reference.conjugate import sparse_conjugate_steps
from steepest._backend.reference.coordinate import descend_coordinates, sweep_columns
from steepest._backend.reference.dense_algebra import (
    bidiagonalize,
    fold_rows,
    inverse_cholesky,
    invert_upper,
    multiply,
    pivoted_cholesky,
    pivoted_qr,
    reduce_rows,
    solve_transposed,
)
from steepest._backend.reference.effects import (
    back_substitute,
    back_substitute_sorted,
    crosstab,
    eliminate,
    eliminate_sorted,
    level_sums,
    sort_rows,
)
from steepest._backend.reference.gradient import cost, descend, gradient, step
from steepest._backend.reference.gram import (
    complete_cross_products,
    cross_products,
    residual_products,
    transformed_cross_products,
)
from steepest._backend.reference.group_roots import group_roots, merge_roots
from steepest._backend.reference.grouped import grouped_products
from steepest._backend.reference.groups import fit_groups, group_moments
from steepest._backend.reference.leverage import leave_one_out
from steepest._backend.reference.null_basis import null_basis
from steepest._backend.reference.pieces import evaluate_pieces
from steepest._backend.reference.predict import predict
from steepest._backend.reference.quadratic import descend_quadratic
from steepest._backend.reference.rmatvec import rmatvec
from steepest._backend.reference.scan import all_finite, nan_rows, skip_rows, tally_weights
from steepest._backend.reference.schur import partial_factor, shared_weights, solve_factored
from steepest._backend.reference.scores import (
    add_scores,
    moving_sums,
    number_pairs,
    sparse_lagged_products,
)
from steepest._backend.reference.small import fit_small
from steepest._backend.reference.sorting import (
    arrow_chunks,
    factorize,
    factorize_text,
    group_rows,
    recode,
)
from steepest._backend.reference.sparse import (
    sparse_compensated_gradient,
    sparse_cross_products,
    sparse_gradient,
    sparse_gram,
    sparse_moments,
    sparse_predict,
    sparse_products,
)
from steepest._backend.reference.stochastic import descend_stochastic
from steepest._backend.reference.take import take_columns
from steepest._backend.reference.windows import fit_windows, whiten_windows, window_lengths
from steepest._backend.reference.zscore import affine, statistics


class Backend:
    """The numpy backend, and the type of every backend. The native one has the same names."""

    multiply = staticmethod(multiply)
    invert_upper = staticmethod(invert_upper)
    inverse_cholesky = staticmethod(inverse_cholesky)
    pivoted_cholesky = staticmethod(pivoted_cholesky)
    solve_transposed = staticmethod(solve_transposed)
    reduce_rows = staticmethod(reduce_rows)
    fold_rows = staticmethod(fold_rows)
    pivoted_qr = staticmethod(pivoted_qr)
    bidiagonalize = staticmethod(bidiagonalize)
    compensated_gradient = staticmethod(compensated_gradient)
    descend_coordinates = staticmethod(descend_coordinates)
    sweep_columns = staticmethod(sweep_columns)
    level_sums = staticmethod(level_sums)
    crosstab = staticmethod(crosstab)
    eliminate = staticmethod(eliminate)
    back_substitute = staticmethod(back_substitute)
    sort_rows = staticmethod(sort_rows)
    eliminate_sorted = staticmethod(eliminate_sorted)
    back_substitute_sorted = staticmethod(back_substitute_sorted)
    null_basis = staticmethod(null_basis)
    shared_weights = staticmethod(shared_weights)
    partial_factor = staticmethod(partial_factor)
    solve_factored = staticmethod(solve_factored)
    gradient = staticmethod(gradient)
    cost = staticmethod(cost)
    step = staticmethod(step)
    descend = staticmethod(descend)
    cross_products = staticmethod(cross_products)
    complete_cross_products = staticmethod(complete_cross_products)
    residual_products = staticmethod(residual_products)
    transformed_cross_products = staticmethod(transformed_cross_products)
    grouped_products = staticmethod(grouped_products)
    fit_groups = staticmethod(fit_groups)
    group_moments = staticmethod(group_moments)
    group_roots = staticmethod(group_roots)
    merge_roots = staticmethod(merge_roots)
    leave_one_out = staticmethod(leave_one_out)
    evaluate_pieces = staticmethod(evaluate_pieces)
    predict = staticmethod(predict)
    descend_quadratic = staticmethod(descend_quadratic)
    rmatvec = staticmethod(rmatvec)
    nan_rows = staticmethod(nan_rows)
    skip_rows = staticmethod(skip_rows)
    tally_weights = staticmethod(tally_weights)
    all_finite = staticmethod(all_finite)
    add_scores = staticmethod(add_scores)
    sparse_lagged_products = staticmethod(sparse_lagged_products)
    number_pairs = staticmethod(number_pairs)
    moving_sums = staticmethod(moving_sums)
    fit_small = staticmethod(fit_small)
    group_rows = staticmethod(group_rows)
    factorize = staticmethod(factorize)
    factorize_text = staticmethod(factorize_text)
    arrow_chunks = staticmethod(arrow_chunks)
    recode = staticmethod(recode)
    sparse_predict = staticmethod(sparse_predict)
    sparse_gradient = staticmethod(sparse_gradient)
    sparse_conjugate_steps = staticmethod(sparse_conjugate_steps)
    sparse_products = staticmethod(sparse_products)
    sparse_cross_products = staticmethod(sparse_cross_products)
    sparse_moments = staticmethod(sparse_moments)
    sparse_gram = staticmethod(sparse_gram)
    sparse_compensated_gradient = staticmethod(sparse_compensated_gradient)
    descend_stochastic = staticmethod(descend_stochastic)
    take_columns = staticmethod(take_columns)
    fit_windows = staticmethod(fit_windows)
    whiten_windows = staticmethod(whiten_windows)
    window_lengths = staticmethod(window_lengths)
    statistics = staticmethod(statistics)
    affine = staticmethod(affine)
