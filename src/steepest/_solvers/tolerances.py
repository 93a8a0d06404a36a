"""Every numerical threshold of the solvers, with its reason. This module imports no SciPy.

"Unit-scaled" means that each column is divided by its norm. A column's variance inflation factor
(VIF) is its entry on the diagonal of the inverse of the unit-scaled cross-products.
"""

from steepest._backend import EPS

# The range of float64

# Squares beyond these may overflow when summed, or lose digits to underflow.
SMALLEST_SQUARE, LARGEST_SQUARE = 1e-200, 1e200
# The same limits for norms, and for any numbers that are yet to be multiplied.
SMALLEST_NORM, LARGEST_NORM = 1e-100, 1e100
# Beside a mean above this, a sum of squares below SMALLEST_SQUARE can only be a constant's.
SMALLEST_ORDINARY_MEAN = 1e-80
# Of a power of a variable's scale or shift, so that its square is still in range.
MOST_EXPONENT_BITS = 480

# Constant columns

# A range within this share of the largest value is rounding, as scikit-learn's scalers have it.
CONSTANT_SPAN = 10 * EPS
# scikit-learn allows a constant one rounding a row. Uncapped, that would swallow timestamps.
MOST_ROUNDINGS = 10_000
# Of a term's natural size: what a stream's changes of variable may leave of a constant.
CONSTANT_RESIDUE = 1e-13
# Of a term whose variables are of the order of 1: the rounding that those changes leave in it.
SUBSTITUTION_ROUNDING = 4 * EPS

# Shifted variables

# In deviations. A mean nearer to zero than this costs the powers no digits, and is left alone.
LEAST_SHIFT = 1 / 4
# A shift is a multiple of the deviation's power of two over 2³, so that its mantissa is short.
SHIFT_BITS = 3
# A stream keeps a variable while its mean is within this many deviations of zero, and while its
# deviation is between these limits. Each change of variable rounds a little.
MOST_VARIABLE_MEAN = 1 / 2
LEAST_VARIABLE_DEVIATION, MOST_VARIABLE_DEVIATION = 1 / 8, 2

# Cross-products or a root

# A pivot of unit-scaled cross-products below this is within the rounding of their sums.
GRAM_RESOLUTION = 1e-14
# Up to this many numbers in X a pass is nearly free, and refinement wins every digit.
CHEAP_PASS = 1 << 17
# Each target adds a pass's arithmetic, so that holds only up to this many numbers times targets.
CHEAP_REFINEMENT = 8 * CHEAP_PASS
# Standard errors from a Cholesky factor lose the digits of the VIF. Above these, QR takes over.
CHOLESKY_VIF_WHEN_CHEAP, CHOLESKY_VIF = 1e4, 1e7
# A stream cannot refine. At this VIF, a condition of about 100, cross-products hold 12 digits.
STREAM_VIF = 1e4
# In variances: means within a quarter of a deviation at every merge raise the VIF at most
# 4 times while the rows grow 1e9 times, so such a merge needs no test of its condition.
STEADY_DRIFT = 1 / 16

# Rank

# Of the largest unit-scaled singular value. A QR's own rounding lies a little below this.
RANK_FLOOR = 1e-13
# Of a column's norm, so that no column is cut for its own rounding noise alone.
MOST_NOISE = 0.25
# A column above this VIF is kept, but reported as nearly dependent: it is within 1e-6 of others.
NEAR_DEPENDENCE = 1e12
# A `tol` up to scikit-learn's default only guards against noise, and spares what the fit needs.
GUARD_TOL = 1e-6
# The chance that the F test keeps a direction of pure noise.
SIGNIFICANCE = 1e-4
# Of the squared residuals, for a direction below `tol` to be kept. Rounding is a function of the
# value, so on many rows it picks up a little of any curve in y.
LEAST_EXPLAINED_SHARE = 0.03
# Of a target's norm. To explain less than this is to explain rounding.
LEAST_EXPLAINED_NORM = 1e-13

# Minimum norm and ridge

# The rounding of a sum in a null vector, relative to the sizes of its terms.
NULL_VECTOR_ROUNDING = 16 * EPS
# The error of a null vector is only an estimate, so each use of it allows this factor.
NULL_VECTOR_MARGIN = 4
# The step to the minimum norm may move the predictions by this many times what the cut-off leaves
# uncertain, or else by this share of the target's norm, which a float64 sum of squares hides.
PREDICTION_MARGIN, LEAST_PREDICTION_TOL = 10, 1e-8
# Columns of very different sizes make the first projection cancel. The next ones mend it.
PROJECTIONS = 3
# Of a target's norm. A ridge is refused if rounding the user's coefficients moves the fit more.
MOST_PENALTY_ERROR = 1e-9
# Up to this condition, in the user's units, a solve by eigenvectors gains two digits or more.
SPECTRUM_CONDITION = 1e12
# Of penalties that one factor serves in leave-one-out. Half as many digits are at risk.
DECADES_PER_FACTOR = 12

# Iterative refinement

# The relative error of any coefficient, where passes are not free.
PROMISED_ERROR = 1e-11
# The same for one that is then rounded to float32: a sixth of what that rounding may add.
FLOAT32_PROMISED_ERROR = 1e-8
# A coefficient whose term is under this share of the largest is held to 13 digits of that term.
SMALL_TERM = 1e-2
# For the norm of the inverse. Its root is then within a few tens of percent, as the bound needs.
POWER_STEPS = 3
# Of the largest term, where they are: even a term a million times smaller has all its digits.
NEGLIGIBLE_ERROR = 1e-22
# Of an entry of a Gram, relative to its columns' norms. Rows that repeat round alike, so the
# errors of a long sum need not cancel.
GRAM_ROUNDING = 16 * EPS
# Of the size of a row's terms: the part of a plain residual's rounding that lies along any one
# combination of the columns. It is far below a Gram's, since no sum runs down the rows.
RESIDUAL_ROUNDING = 2 * EPS
# The error is taken to shrink at least this much a step, so that the bound always ends the steps.
SLOWEST_CONTRACTION = 0.25
# At that rate these steps gain 36 digits, more than the compensated gradient holds.
MOST_REFINEMENT_STEPS = 60
# Of a target's norm. A further pass checks any step that changes the predictions by more.
UNCHECKED_STEP = 1e-9
# A relative rise of the objective below this is its own rounding, not a step for the worse.
OBJECTIVE_ROUNDING = 1e-13
# Above this condition a QR leaves standard errors under 11 digits, so the inverse is refined too.
REFINE_INVERSE_CONDITION = 1e5

# The dual, where the condition is that of the m × m matrix and is estimated by traces

# The estimate is m for orthogonal rows. Within this many times m, one solve has every digit.
DUAL_ONE_SOLVE_CONDITION = 10
# Each solve gains 16 - log10(condition) digits: two are enough up to here.
DUAL_TWO_SOLVES_CONDITION = 1e7
# Three are enough up to here. Beyond, refinement gives way to QR.
DUAL_WORST_CONDITION = 1e10
# Of the mean eigenvalue. A row with a smaller pivot may depend on the others; a pass then decides.
DUAL_LEAST_PIVOT = 1e-10
# A column whose norm is this many times its centred norm is mostly full, and is centred first.
MOST_SPARSE_OFFSET = 2

# Lasso and bounds

# Of the product of a column's norm and the target's. A smaller gradient frees no coefficient.
GRADIENT_ROUNDING = 16 * EPS
# With every pivot of unit-scaled columns above this, the normal equations lose next to nothing.
SEMINORMAL_PIVOT = 0.1
# A term's gradient shrinks with its singular value. Below this, rounding decides if it is held.
LEAST_TERM_SINGULAR_VALUE = 1e-12
# Up to this VIF a path keeps the answers of a Cholesky factor, which have about 10 digits or more.
PATH_VIF = 1e6
# One SVD serves every ridge that leaves at most this condition, and so about 11 digits.
RIDGE_PATH_CONDITION = 1e5
# The same for the eigenvectors of cross-products, which leave about 10 digits or more.
RIDGE_SPECTRUM_CONDITION = 1e6
# Of the right-hand side. A Krylov basis for many ridges grows until each leaves no more than this.
RIDGE_PATH_RESIDUAL = 1e-11

# Iterative solvers

# The default share of its first size to which the standardised gradient must fall.
ITERATIVE_TOL = 1e-12
# A cost that is summed from its changes loses the digits by which it falls. A pass restores them.
COST_FALL_PER_ANCHOR = 1e-4
# The first cost and gradient may come from the Gram if no more than two digits of them cancel.
START_CANCELLATION = 1e-2
# A relative rise of the cost below this is its own rounding, not divergence.
COST_RISE = 1e-12
# Up to this many features the test of convergence may form the Hessian for itself.
ALWAYS_FORM_HESSIAN = 1_000
# The least standardised curvature that the Hessian's rounding leaves certain.
RESOLVED_CURVATURE = 1e-11
# Of the squared gradient. Each test of convergence costs a pass, so they are three digits apart.
FALL_BETWEEN_CHECKS = 1e-6
# Of the first residual. One this small is rounding, and need not be orthogonal to the features.
VANISHED_RESIDUAL = 1e-14
# The bound on a Krylov descent's error, as a share of the way gone and of the start's length. The
# bound is about a thousand times the error, which is thus near the rounding of plain steps.
KRYLOV_ERROR, KRYLOV_START_ERROR = 1e-11, 1e-13
# Of a vector's largest entry. A smaller entry that comes from eigenvectors is their rounding.
EIGENVECTOR_ROUNDING = 32 * EPS
# The share of a later gradient that may lie outside the Krylov space. The cost feels its square.
KRYLOV_LEAK = 1e-6
# Of the largest eigenvalue. The eigenvalue's own error is about the square of this.
RITZ_RESIDUAL = 1e-5
# Columns whose binary exponents lie within this keep their squares in range, and are not copied.
MOST_PLAIN_EXPONENT = 200
# Residuals round at the size of y, so a mean of more deviations than this is taken out first.
MOST_TARGET_OFFSET = 100
# Of the least cost, the cost at the mean and the cost at zero. A descent is far from the minimum
# beyond 1% of the residuals, 0.1% of the spread of y, and the rounding of its size.
FAR_FROM_MINIMUM = (1e-4, 1e-6, 1e-20)

# Inference

# A relative difference from the fitted data that counts as none. A float32 copy is within it.
SAME_DATA = 1e-5
# A share of a norm whose square a float64 sum would lose.
NEGLIGIBLE_SHARE = 1e-8
# Of a target's norm. Residuals this small are the rounding of y, which no test may divide by.
PERFECT_FIT = 4 * EPS
# Of a constant target. `score` counts it as met within this, which is rounding.
CONSTANT_TARGET_ERROR = 1e-14
# The roundings allowed to a stored mean, to a residual, and to a leverage before the condition
# multiplies them. Each is generous, since it only keeps the right data from being refused.
MEAN_ROUNDINGS, RESIDUAL_ROUNDINGS, LEVERAGE_ROUNDINGS = 16, 1e3, 1e3
# However ill the condition, a leverage further from 1 than this is not that of a lone row.
MOST_LEVERAGE_ERROR = 0.01
# Sums of products of sparse columns lose the digits of their VIF, so robust errors whiten each row
# in the directions that are above this.
SPARSE_SCORES_VIF = 256
# A sparse column whose mean makes up all but this share of its norm would lose two digits to
# centring by algebra.
LEAST_SPARSE_SPREAD = 5e-5
# Of the classical variance of a prediction. A robust one below this may be what is left of terms
# that cancel, so it is found again from its root.
CANCELLED_VARIANCE = 1e-6
# A null direction moves a coefficient if less than six digits of its terms cancel.
ESTIMABLE = 1e-6
# Of the largest singular value of a covariance's root. Its square is at the rounding of the sums.
SINGULAR_COVARIANCE = 1e-7

# Categories

# Random sums of null vectors that are checked against the rows. The chance that all of them shrink
# some direction a thousand times is about 1e-9.
NULL_PROBES = 3
# A stream's cross-products are well conditioned but for their known null vectors. So a unit-scaled
# pivot is either above about 1 / STREAM_VIF or mere rounding, and this lies far from both.
KNOWN_NULL_PIVOT = 1e-10
# A unit-scaled column with a smaller pivot is read from the rows. It is ten times 1 / STREAM_VIF,
# since a VIF can be some times the inverse of the least pivot.
SAFE_PIVOT = 1e-3
# Up to this VIF of the columns that are kept, cross-products give null vectors 12 digits.
REDUNDANT_VIF = 1e4


# Absorbed categories

# Of a column's deviation: what the projection may leave of one that the effects explain.
EXPLAINED_BY_EFFECTS = 1e-12
# Of its size before centring, in units of ε: its own rounding, and that of subtracting the effects.
WITHIN_ROUNDINGS = 4
# Of each solve, so that two of them reach rounding level.
EFFECTS_SOLVE_TOL = 1e-8
# A correction of this size, relative to the column and its effects, is only their rounding.
EFFECTS_ROUNDING = 8 * EPS
# Weights further apart leave a few directions that converge far more slowly than the rest.
# The last two corrections then do not foretell the next, and the last must itself be small.
EVEN_WEIGHTS, SMALL_EFFECTS_CHANGE = 1e4, 3e-14

# Solving with S, the Schur complement of the largest absorbed category

# On the diagonal of the factored matrix, relative to B's. It outweighs the rounding of S.
SCHUR_RIDGE = 1e-13
# While S may be singular, a smaller ridge would magnify that rounding beyond the probes' tolerance.
SINGULAR_SCHUR_RIDGE = 1e-6
# A random vector's part in the null space has a size near 1. What the solver leaves is far less.
PROBE_TOL, NULL_SIZE = 1e-12, 1e-3
# Null effects of a size near 1 add up to less than this in a row whose levels are connected. In any
# other row, all NULL_PROBES of them do so with a chance of about its cube. The ends of a chain of
# 20,000 levels leave 3e-6, and a step off the plane of 300 ages, periods and cohorts gives 4e-3.
CONNECTED = 1e-4

# Fits by groups

# Standard errors lose the digits of the VIF, and keep about ten up to here. A lower limit would
# make many short groups refine their inverse roots.
GROUP_VIF = 1e6
# Beyond that, and beyond CHOLESKY_VIF in windows, the inverse root is refined. Up to here a
# Cholesky factor has two digits to start from, and cannot have missed a NEAR_DEPENDENCE.
REFINED_VIF = NEAR_DEPENDENCE / 2
# Of the residual squares, as y'y - w'X'y gives them. The bound is about ten times the error, so
# standard errors keep 11 digits. Closer fits are measured on their rows.
GROUP_SQUARES_ERROR = 2e-10
# Of the largest singular value: an SVD's backward error, and a size that the general solver cuts.
SVD_ROUNDING, PLAINLY_SINGULAR = 8 * EPS, RANK_FLOOR / 20
# The most that it leaves in a singular vector. LAPACK drops each coupling that is under 49 EPS.
SINGULAR_VECTOR_ROUNDING = 128 * EPS
# Of the least singular value that is kept. The general solver cuts none for so little noise.
PLAIN_NOISE = 1e-2
# One of many fits, solved again by itself, is taken to have the same data if each coefficient
# agrees to this share. Otherwise all are solved again, and their bits decide.
SAME_FIT = 1e-9

# Rolling fits

# Of the squares of y and of its terms. Sums in doubles leave a residual this small ten digits.
LEAST_WINDOW_RESIDUAL = 1e-6
# As noise, this keeps a shifted term within 3,000 of its deviations from zero. Its own rounding
# then leaves it 12 digits, though the basis is not the window's own.
FOREIGN_TERM_NOISE = MOST_NOISE / 3e3
# The rounding that the variances of a decaying fit may have if they come from Grams, which is what
# a Cholesky factor at CHOLESKY_VIF leaves. With more than the second in its divisor, σ is unknown.
DECAY_ERROR, DECAY_DIVISOR_ERROR = 1e-8, 1e-3

# Cross-validation

# Held-out errors that agree to this share are tied, and the simpler model wins.
TIED_ERRORS = 1e-10
# Leave-one-out divides by 1 - leverage. Below this too many digits cancel, and the row is refitted.
LEAST_SPARE_LEVERAGE = 1e-4
# It is also refitted if leaving it out changes a variance by more than this share. For the other
# rows a series gives the effect of the new scale, and stops at this relative error.
MOST_RESCALING, RESCALING_ERROR = 0.6, 1e-13
# Of y's deviation: the rounding of a candidate's fit, within which errors are tied too.
CANDIDATE_ROUNDING = 1e-13
# Beyond this size of y, or below its inverse, squared errors could leave float64's range.
LARGEST_TARGET = 1e130

# Refined conjugate gradients

# Of the gradient, in one round. Further on, the recurrence would follow its own rounding.
FALL_PER_ROUND = 1e-9
# A looser bound from the ridge costs more further steps than the probe does.
LOOSEST_RIDGE_BOUND = 1e5
# A random probe has less than this along a given direction about once in 10,000 times.
PROBE_LEFT = 1e-4
# The residuals at which a probe is looked at. The last leaves a null vector every digit.
PROBE_GOALS = (1e-5, 1e-10, EPS)
# Of a full set of dummies, whose means add up to 1 but for their rounding.
WHOLE_SHARE = 1e-10
# Of its own column's term. A smaller entry of a null vector that a probe found is its error.
NULL_ENTRY = 1e-10
# Of the columns in such vectors. Their errors grow by this ratio in the minimum norm.
MOST_NULL_SIZE_RATIO = 1e3
# Without a preconditioner, the inverse's norm is taken as so many times what one step shows of it.
ROW_SPACE_MARGIN = 10
# Rounding leads such steps out of the rows' span, by a small share of ε times their gain.
MOST_ROW_SPACE_GAIN = 1e7
