// Compiled once per instruction set, with STEEPEST_TABLE naming the result.
#include "kernels/affine.hpp"
#include "kernels/algebra.hpp"
#include "kernels/compensated.hpp"
#include "kernels/coordinate.hpp"
#include "kernels/cross.hpp"
#include "kernels/effects.hpp"
#include "kernels/grouped.hpp"
#include "kernels/groups.hpp"
#include "kernels/leverage.hpp"
#include "kernels/linear.hpp"
#include "kernels/load.hpp"
#include "kernels/moments.hpp"
#include "kernels/quadratic.hpp"
#include "kernels/rmatvec.hpp"
#include "kernels/scan.hpp"
#include "kernels/scores.hpp"
#include "kernels/small.hpp"
#include "kernels/sorting.hpp"
#include "kernels/sparse.hpp"
#include "kernels/stochastic.hpp"
#include "kernels/wide_gram.hpp"
#include "kernels/windows.hpp"

namespace steepest {

// constexpr: a dynamic initialiser would run wide instructions on any CPU at load time.
constexpr Kernels STEEPEST_TABLE = {
    .lanes = W,
    .widen = widen,
    .gather = gather,
    .to_columns = to_columns,
    .to_rows = to_rows,
    .rescale = rescale,
    .multiply = multiply,
    .power = power,
    .moments_rows = moments_rows,
    .moments_columns = moments_columns,
    .affine_rows = affine_rows,
    .affine_columns = affine_columns,
    .predict_rows = predict_rows,
    .predict_columns = predict_columns,
    .rmatvec_rows = rmatvec_rows,
    .rmatvec_columns = rmatvec_columns,
    .scan_rows = scan_rows,
    .scan_columns = scan_columns,
    .gradient_rows = gradient_rows,
    .gradient_columns = gradient_columns,
    .compensated_gradient = compensated_gradient,
    .pack_rows = pack_rows,
    .pack_columns = pack_columns,
    .transform = transform,
    .cross = cross,
    .cross_targets = cross_targets,
    .cross_columns = cross_columns,
    .symmetric_product = symmetric_product,
    .descend_quadratic = descend_quadratic,
    .stochastic_steps = stochastic_steps,
    .wide_gram = &wide_gram_kernels,
    .small = &small_kernels,
    .leverage = &leverage_kernels,
    .sparse = &sparse_kernels,
    .effects = &effects_kernels,
    .scores = &scores_kernels,
    .grouped = &grouped_kernels,
    .coordinate = &coordinate_kernels,
    .groups = &groups_kernels,
    .windows = &windows_kernels,
    .sorting = &sorting_kernels,
    .algebra = &algebra_kernels,
};

}  // namespace steepest
