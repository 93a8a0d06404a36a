# cython: language_level=3, freethreading_compatible=True, auto_pickle=False, binding=False
"""The native backend: unpacks arrays, releases the GIL and calls one C++ pass.

After what the passes share comes an entry for each folder of csrc/passes. The file of that name in
`reference` says what its functions compute. Arguments keep their arrays alive during a call.

The C++ functions are declared with `...`, which hands the arguments on as they are, so the C++
compiler checks each call against the header itself.
"""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_FillInfo,
    PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t as Index, uint8_t, uint32_t
from libc.string cimport memcpy
from libcpp cimport bool as cbool
from libcpp.algorithm cimport copy
from libcpp.vector cimport vector

from steepest._backend.native cimport core

import numpy

from steepest._backend.matrix import View
from steepest._backend.reference.sorting import Grouping
from steepest._progress import Progress

# The headers of Python 3.12 and early 3.13 return these with no new reference, even for 3.11's
# limited API. A wheel that was built with them would in time crash Python 3.11.
cdef extern from *:
    """
    #undef Py_RETURN_NONE
    #undef Py_RETURN_TRUE
    #undef Py_RETURN_FALSE
    #define Py_RETURN_NONE return Py_NewRef(Py_None)
    #define Py_RETURN_TRUE return Py_NewRef(Py_True)
    #define Py_RETURN_FALSE return Py_NewRef(Py_False)
    """

cdef object empty = numpy.empty


def best_isa():
    return <int>core.best_isa()


def default_threads():
    return core.steepest_get_num_threads()


def set_default_threads(int threads):
    core.steepest_set_num_threads(threads)


cdef inline char type_code(const char* format) noexcept:
    """Arrays from ctypes or HDF5 spell their byte order out, though it is the native one."""
    return format[1] if format[0] in b"<=@" else format[0]


cdef void* address(array, Index size, bint integers, int flags) except? NULL:
    """The start of `size` contiguous 8-byte numbers; NULL for None."""
    cdef Py_buffer buffer
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags)
    cdef char code = type_code(buffer.format)
    cdef bint fits = buffer.len == 8 * size and (code in b"lq" if integers else code == c"d")
    cdef void* start = buffer.buf
    PyBuffer_Release(&buffer)
    if not fits:
        raise ValueError(f"expected {size} contiguous 8-byte numbers")
    return start


cdef inline const double* input_pointer(array, Index size) except? NULL:
    return <const double*>address(array, size, False, 0)


cdef inline double* output_pointer(array, Index size) except? NULL:
    return <double*>address(array, size, False, PyBUF_WRITABLE)


cdef inline const Index* index_pointer(array, Index size) except? NULL:
    return <const Index*>address(array, size, True, 0)


cdef inline Index* index_output(array) except? NULL:
    return <Index*>address(array, len(array), True, PyBUF_WRITABLE)


cdef core.Part as_part(array, Index rows, int flags=0) except *:
    cdef Py_buffer buffer
    cdef core.Part part
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO | flags)
    cdef char code = type_code(buffer.format)
    cdef bint is_8_bytes = buffer.itemsize == 8
    cdef bint fits = 1 <= buffer.ndim <= 2 and buffer.shape[0] == rows and code in b"dfilqB?"
    if fits:
        part.data = <const char*>buffer.buf
        part.row_step = buffer.strides[0]
        part.cols = buffer.shape[1] if buffer.ndim == 2 else 1
        part.col_step = buffer.strides[1] if buffer.ndim == 2 else 0
        if code in b"df":
            part.type = core.Type.f64 if is_8_bytes else core.Type.f32
        elif code in b"ilq":
            part.type = core.Type.i64 if is_8_bytes else core.Type.i32
        else:
            part.type = core.Type.u8
    PyBuffer_Release(&buffer)
    if not fits:
        raise ValueError(f"expected {rows} rows of an aligned, native numeric type")
    return part


cdef int add_part(core.View* view, array) except -1:
    view.parts.push_back(as_part(array, view.rows))
    view.cols += view.parts.back().cols
    return 0


cdef int32_t* int32_pointer(array, Index size) except? NULL:
    cdef core.Part part = as_part(array, size, PyBUF_C_CONTIGUOUS)
    if part.type != core.Type.i32 or part.cols != 1:
        raise ValueError(f"expected {size} contiguous 4-byte integers")
    return <int32_t*>part.data


cdef int add_effects(core.View* view, codes, values) except -1:
    cdef core.Part part = as_part(values, len(values))
    cdef bint contiguous = part.cols <= 1 or part.col_step == 8
    if part.type != core.Type.f64 or part.cols != view.cols or not contiguous:
        raise ValueError(f"expected {view.cols} contiguous effects for each level")
    view.effects.push_back(
        core.Effects(int32_pointer(codes, view.rows), <const double*>part.data, part.row_step // 8)
    )
    return 0


ctypedef vector[vector[core.Segment]] ChunkLists


cdef int add_chunks(core.View* view, column, ChunkLists* lists) except -1:
    """Of a `ChunkedColumn`, which has checked their types and sizes."""
    cdef core.Part part
    cdef core.Segment chunk = core.Segment(NULL, NULL, 0, 0, 0)
    lists.resize(lists.size() + 1)
    for values, valid, first_bit in column.chunks:
        part = as_part(values, len(values), PyBUF_C_CONTIGUOUS)
        chunk = core.Segment(part.data, NULL, first_bit, chunk.end, chunk.end + len(values))
        if valid is not None:
            chunk.valid = <const uint8_t*>as_part(valid, len(valid), PyBUF_C_CONTIGUOUS).data
        lists.back().push_back(chunk)
    if chunk.end != view.rows or not view.rows:
        raise ValueError(f"expected chunks of {view.rows} rows in all")
    part.data = NULL
    part.row_step = values.itemsize
    part.chunks, part.chunk_count = lists.back().data(), lists.back().size()
    view.parts.push_back(part)
    view.cols += 1
    return 0


cdef int read_view(core.View* view, source, ChunkLists* lists=NULL) except -1:
    """Given `lists` to hold its chunks, the view is for the loader alone, and nothing is copied."""
    index = source.index
    skips = source.skips if lists else None
    stored = source if index is None and skips is None else source.whole
    if skips is not None:
        view.skips = core.Skips(index_pointer(skips, len(skips)), len(skips))
    view.rows = stored.rows
    pieces = stored.pieces if lists else None
    for piece in <tuple?>(stored.parts if pieces is None else pieces):
        if pieces is None or isinstance(piece, numpy.ndarray):
            add_part(view, piece)
        else:
            add_chunks(view, piece, lists)
    view.rows = source.rows
    view.index = index_pointer(index, view.rows)
    view.muting = input_pointer(source.muting, view.rows)
    expansion = source.expansion
    if expansion is not None:
        view.expansion.scale = input_pointer(expansion.scale, view.cols)
        view.expansion.shift = input_pointer(expansion.shift, view.cols)
        view.expansion.operations = len(expansion.left)
        view.expansion.left = index_pointer(expansion.left, view.expansion.operations)
        view.expansion.right = index_pointer(expansion.right, view.expansion.operations)
        view.expansion.exponent = input_pointer(expansion.exponent, view.expansion.operations)
        view.cols = source.cols
        view.expansion.outputs = index_pointer(expansion.outputs, view.cols)
    for codes, values in source.effects:
        add_effects(view, codes, values)
    return 0


cdef extern from "Python.h":
    bint Py_IsInitialized() nogil


cdef cbool keep_going(void* owner, double fraction) except? False nogil:
    """Once Python is exiting, it ends any daemon thread that asks for the GIL."""
    if not Py_IsInitialized():
        return True
    return report(owner, fraction)


cdef cbool report(void* owner, double fraction) except? False with gil:
    """An error raised here, Ctrl-C above all, stops the pass and reaches the caller."""
    cdef Call call = <Call>owner
    PyErr_CheckSignals()
    if call.progress is None:
        call.progress = Progress("reading the data")
    call.progress.update(fraction)
    return True


cdef class Call:
    """What the passes share: the context, the data, and a progress bar if one is needed."""

    cdef core.Context context
    cdef core.View X, Y
    cdef ChunkLists chunks
    cdef const double* weights
    cdef const double* shift
    cdef object progress

    def __dealloc__(self):
        if self.progress is not None:
            self.progress.close()


cdef class Settings:
    """The kernels and the threads that a pass may use, and the start of its call."""

    cdef const core.Kernels* kernels
    cdef int threads

    def __init__(self, int isa, int threads):
        """`isa` is a cap, and 0 threads means the process-wide default."""
        self.kernels = &core.kernels_for(<core.Isa>min(isa, <int>core.best_isa()))
        self.threads = threads

    cdef Call start_once(self, X, Y=None, weights=None, shift=None):
        """For a pass that is made too seldom to repay a copy of the kept rows or the chunks."""
        return self.start(X, Y, weights, shift, True)

    cdef Call start(self, X, Y=None, weights=None, shift=None, bint in_place=False):
        cdef Call call = Call.__new__(Call)
        call.context.kernels = self.kernels
        call.context.threads = self.threads or core.steepest_get_num_threads()
        call.context.keep_going = keep_going
        call.context.owner = <void*>call
        if X is not None:
            read_view(&call.X, X, &call.chunks if in_place else NULL)
        if isinstance(Y, View):
            read_view(&call.Y, Y)
            if call.Y.rows != call.X.rows:
                raise ValueError(f"expected {call.X.rows} rows of targets")
        elif Y is not None:
            call.Y.rows = call.X.rows
            add_part(&call.Y, Y)
        call.weights = input_pointer(weights, call.X.rows)
        call.shift = input_pointer(shift, call.X.cols)
        return call


cdef extern from "passes/gradient/gradient.hpp" namespace "steepest" nogil:
    struct Objective:
        const core.View *X
        const core.View *y
        const double *weights
        const double *shift

    struct Descent:
        double *position
        double *gradient
        const double* rates
        double grad_tol_sq
        double* costs
        Index steps

    double native_gradient "steepest::gradient"(...) except +
    cbool native_step "steepest::step"(...) except +
    Index native_descend "steepest::descend"(...) except +


cdef inline Objective objective_of(Call call) noexcept:
    return Objective(&call.X, &call.Y, call.weights, call.shift)


cdef Descent as_descent(
    Index size, position, gradient, rates, double grad_tol_sq, costs
) except *:
    cdef Index steps = len(costs)
    return Descent(
        output_pointer(position, size), output_pointer(gradient, size), input_pointer(rates, size),
        grad_tol_sq, output_pointer(costs, steps), steps,
    )


def gradient(Settings settings, X, y, w, double b, weights=None, shift=None):
    cdef Call call = settings.start(X, y, weights, shift)
    cdef Objective objective = objective_of(call)
    cdef Index n = call.X.cols
    out = empty(n + 1)
    cdef const double* at = input_pointer(w, n)
    cdef double* to = output_pointer(out, n + 1)
    cdef double cost
    with nogil:
        cost = native_gradient(call.context, objective, at, b, to, to + n)
    return out, cost


def cost(Settings settings, X, y, w, double b, weights=None, shift=None):
    cdef Call call = settings.start(X, y, weights, shift)
    cdef Objective objective = objective_of(call)
    cdef const double* at = input_pointer(w, call.X.cols)
    cdef double cost, db
    with nogil:
        cost = native_gradient(call.context, objective, at, b, NULL, &db)
    return cost


def step(Settings settings, X, y, w, double b, double rate):
    cdef Call call = settings.start(X, y)
    cdef Objective objective = objective_of(call)
    cdef Index n = call.X.cols
    out = empty(n)
    cdef const double* at = input_pointer(w, n)
    cdef double* to = output_pointer(out, n)
    cdef double cost
    cdef bint finite
    with nogil:
        finite = native_step(call.context, objective, at, rate, to, &b, &cost)
    return out, b, cost, finite


def descend(Settings settings, X, y, weights, shift, penalty, theta, gradient, rates, grad_tol_sq, costs):
    cdef Call call = settings.start(X, y, weights, shift)
    cdef Objective objective = objective_of(call)
    cdef Index size = call.X.cols + 1, taken
    cdef Descent descent = as_descent(size, theta, gradient, rates, grad_tol_sq, costs)
    cdef const double* penalties = input_pointer(penalty, size)
    with nogil:
        taken = native_descend(call.context, objective, penalties, descent)
    return taken


cdef extern from "passes/zscore/zscore.hpp" namespace "steepest" nogil:
    struct Affine:
        const double *shift
        const double *divisor
        const double *factor
        const double *offset

    void native_statistics "steepest::statistics"(...) except +
    cbool native_affine "steepest::affine"(...) except +


def statistics(Settings settings, X, weights, bint skip_nan):
    cdef Call call = settings.start_once(X, None, weights)
    out = empty((5, call.X.cols))
    cdef double* to = output_pointer(out, 5 * call.X.cols)
    with nogil:
        native_statistics(call.context, call.X, call.weights, skip_nan, to)
    return out


def affine(Settings settings, X, out, shift=None, divisor=None, factor=None, offset=None):
    cdef Call call = settings.start(X)
    cdef Index n = call.X.cols
    cdef core.Part to = as_part(out, call.X.rows, PyBUF_WRITABLE)
    cdef Affine map = Affine(
        input_pointer(shift, n), input_pointer(divisor, n),
        input_pointer(factor, n), input_pointer(offset, n),
    )
    cdef bint finite
    if to.cols != n:
        raise ValueError(f"expected {n} columns")
    with nogil:
        finite = native_affine(call.context, call.X, map, to)
    return finite


cdef extern from "passes/pieces/pieces.hpp" namespace "steepest" nogil:
    struct Pieces:
        const double* points
        Index count, active, powers
        const int32_t* columns
        const double* coefficients

    void native_evaluate_pieces "steepest::evaluate_pieces"(...) except +


def evaluate_pieces(Settings settings, x, points, columns, coefficients, Index cols):
    cdef Call call = settings.start(None)
    cdef Index rows = len(x)
    cdef Pieces pieces
    pieces.count = len(points)
    _, pieces.active, pieces.powers = coefficients.shape
    if pieces.count < 2 or not 0 <= columns.min() <= columns.max() < cols:
        raise ValueError("expected two points or more, and columns in range")
    cdef Index size = (pieces.count + 1) * pieces.active
    flat_columns = columns.ravel()
    pieces.points = input_pointer(points, pieces.count)
    pieces.columns = int32_pointer(flat_columns, size)
    pieces.coefficients = input_pointer(coefficients, size * pieces.powers)
    x = numpy.require(x, numpy.float64, ["C", "A"])
    out = empty((cols, rows))
    cdef const double* values = input_pointer(x, rows)
    cdef double* to = output_pointer(out, cols * rows)
    with nogil:
        native_evaluate_pieces(call.context, pieces, values, rows, cols, to)
    return out


cdef extern from "passes/take/take.hpp" namespace "steepest" nogil:
    void native_take_columns "steepest::take_columns"(...) except +


def take_columns(Settings settings, part, columns):
    cdef Call call = settings.start(None)
    cdef Index rows = len(part), count = len(columns)
    cdef core.Part given = as_part(part, rows)
    by_rows = abs(given.col_step) <= abs(given.row_step)
    out = empty((rows, count), part.dtype, "C" if by_rows else "F")
    if not rows * count:
        return out
    columns = numpy.ascontiguousarray(columns, numpy.int64)
    if columns.min() < 0 or columns.max() >= given.cols:
        raise IndexError(f"expected indices of {given.cols} columns")
    cdef const Index* chosen = index_pointer(columns, count)
    cdef core.Part to = as_part(out, rows, PyBUF_WRITABLE)
    with nogil:
        native_take_columns(call.context, given, rows, chosen, to)
    return out


cdef extern from "passes/gram/gram.hpp" namespace "steepest" nogil:
    void native_residual_products "steepest::residual_products"(...) except +
    double native_cross_products "steepest::cross_products"(...) except +
    double native_complete_cross_products "steepest::complete_cross_products"(...) except +
    void native_transformed_cross_products "steepest::transformed_cross_products"(...) except +


def cross_products(Settings settings, X, Y, weights):
    cdef Call call = settings.start_once(X, Y, weights)
    cdef Index p = call.X.cols + call.Y.cols
    shift, offset = empty(p), empty(p)
    out, corner = empty((call.X.cols, p)), empty(call.Y.cols)
    cdef double* shifts = output_pointer(shift, p)
    cdef double* offsets = output_pointer(offset, p)
    cdef double* to = output_pointer(out, call.X.cols * p)
    cdef double* squares = output_pointer(corner, call.Y.cols)
    cdef double weight
    with nogil:
        weight = native_cross_products(
            call.context, call.X, call.Y, call.weights, shifts, offsets, to, squares
        )
    return weight, shift, offset, out, corner


def complete_cross_products(Settings settings, X, Y, weights, incomplete):
    cdef Call call = settings.start_once(X, Y, weights)
    cdef Index p = call.X.cols + call.Y.cols
    shift, offset = empty(p), empty(p)
    out, corner = empty((call.X.cols, p)), empty(call.Y.cols)
    cdef double* shifts = output_pointer(shift, p)
    cdef double* offsets = output_pointer(offset, p)
    cdef double* to = output_pointer(out, call.X.cols * p)
    cdef double* squares = output_pointer(corner, call.Y.cols)
    cdef int access = PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS
    cdef uint8_t* flags = <uint8_t*>as_part(incomplete, call.X.rows, access).data
    cdef double weight
    with nogil:
        weight = native_complete_cross_products(
            call.context, call.X, call.Y, call.weights, shifts, offsets, to, squares, flags
        )
    return (weight, shift, offset, out, corner) if weight > 0 else None


def residual_products(Settings settings, X, Y, weights, shift, theta):
    cdef Call call = settings.start_once(X, Y, weights)
    cdef Index n = call.X.cols, k = call.Y.cols
    out = empty((n + 2, k))
    cdef const double* shifts = input_pointer(shift, n + k)
    cdef const double* slopes = input_pointer(theta, k * (n + 1))
    cdef double* to = output_pointer(out, (n + 2) * k)
    with nogil:
        native_residual_products(call.context, call.X, call.Y, call.weights, shifts, slopes, to)
    return out


def transformed_cross_products(Settings settings, X, Y, weights, shift, offset, order, T):
    cdef Call call = settings.start_once(X, Y, weights)
    cdef Index p = call.X.cols + call.Y.cols
    out = empty((p, p))
    cdef const double* shifts = input_pointer(shift, p)
    cdef const double* offsets = input_pointer(offset, p)
    cdef const Index* columns = index_pointer(order, p)
    cdef const double* triangle = input_pointer(T, p * p)
    cdef double* to = output_pointer(out, p * p)
    with nogil:
        native_transformed_cross_products(
            call.context, call.X, call.Y, call.weights, shifts, offsets, columns, triangle, to
        )
    return out


cdef extern from "passes/predict/predict.hpp" namespace "steepest" nogil:
    cbool native_predict "steepest::predict"(...) except +


def predict(Settings settings, X, w, b, shift=None):
    cdef Call call = settings.start_once(X, None, None, shift)
    cdef Index m = call.X.rows, k = len(b)
    out = empty((m, k))
    cdef const double* slopes = input_pointer(w, k * call.X.cols)
    cdef const double* intercepts = input_pointer(b, k)
    cdef double* to = output_pointer(out, m * k)
    cdef bint finite
    with nogil:
        finite = native_predict(
            call.context, call.X, slopes, intercepts, k, to, call.shift
        )
    return out, finite


cdef extern from "passes/rmatvec/rmatvec.hpp" namespace "steepest" nogil:
    void native_rmatvec "steepest::rmatvec"(...) except +


def rmatvec(Settings settings, X, v, shift=None):
    cdef Call call = settings.start(X, v, None, shift)
    out = empty(call.X.cols)
    cdef double* to = output_pointer(out, call.X.cols)
    with nogil:
        native_rmatvec(call.context, call.X, call.Y, call.shift, to)
    return out


cdef extern from "passes/scan/scan.hpp" namespace "steepest" nogil:
    enum class Sought(int):
        nan, non_finite

    struct Tally:
        double invalid, heaviest, positive, logs

    cbool native_scan "steepest::scan"(...) except +
    void native_copy_rows "steepest::copy_rows"(...) except +
    Tally native_tally_weights "steepest::tally_weights"(...) except +


def nan_rows(Settings settings, X):
    cdef Call call = settings.start_once(X)
    out = numpy.zeros(call.X.rows, bool)
    cdef uint8_t* flags = <uint8_t*>as_part(out, call.X.rows, PyBUF_WRITABLE).data
    with nogil:
        native_scan(call.context, call.X, Sought.nan, flags)
    return out


def skip_rows(Settings settings, values, skips):
    cdef Call call = settings.start(None)
    call.X.rows = len(values)
    add_part(&call.X, values)
    call.X.rows -= len(skips)
    call.X.skips = core.Skips(index_pointer(skips, len(skips)), len(skips))
    out = numpy.empty_like(values, shape=(call.X.rows, *values.shape[1:]))
    cdef core.Part to = as_part(out, call.X.rows, PyBUF_WRITABLE)
    if out.size:
        with nogil:
            native_copy_rows(call.context, call.X, to)
    return out


def tally_weights(Settings settings, weights):
    cdef Call call = settings.start(None)
    cdef Index rows = len(weights)
    cdef const double* values = input_pointer(weights, rows)
    cdef Tally found = Tally(0, 0, 0, 0)
    if rows:
        with nogil:
            found = native_tally_weights(call.context, values, rows)
    return None if found.invalid else (found.heaviest, <Index>found.positive, found.logs)


def all_finite(Settings settings, X):
    cdef Call call = settings.start_once(X)
    cdef bint found
    with nogil:
        found = native_scan(call.context, call.X, Sought.non_finite, NULL)
    return not found


cdef extern from "passes/compensated/compensated.hpp" namespace "steepest" nogil:
    void native_compensated_gradient "steepest::compensated_gradient"(...) except +


def compensated_gradient(Settings settings, X, Y, weights, high, low, centre):
    cdef Call call = settings.start_once(X, Y, weights, centre)
    cdef Index n = call.X.cols, k = call.Y.cols
    out = empty((k, n + 2))
    cdef const double* highs = input_pointer(high, k * (n + 1))
    cdef const double* lows = input_pointer(low, k * (n + 1))
    cdef double* to = output_pointer(out, k * (n + 2))
    with nogil:
        native_compensated_gradient(
            call.context, call.X, call.Y, call.weights, highs, lows, call.shift, to
        )
    return out


cdef extern from "passes/quadratic/quadratic.hpp" namespace "steepest" nogil:
    Index native_descend_quadratic "steepest::descend_quadratic"(...) except +


def descend_quadratic(
    Settings settings, hessian, slope, double cost, double cancellation_tol, d, gradient, rates,
    grad_tol_sq, costs,
):
    cdef Call call = settings.start(None)
    cdef Index size = len(d), taken
    cdef Descent descent = as_descent(size, d, gradient, rates, grad_tol_sq, costs)
    cdef const double* matrix = input_pointer(hessian, size * size)
    cdef const double* slopes = input_pointer(slope, size)
    with nogil:
        taken = native_descend_quadratic(
            call.context, size, matrix, slopes, cost, cancellation_tol, descent
        )
    return taken


cdef extern from "passes/stochastic/stochastic.hpp" namespace "steepest" nogil:
    struct StepRule:
        double l1, l2, max_error
        cbool fit_intercept

    struct StochasticPlan:
        StepRule rule
        double rate, time, power
        cbool shuffle
        uint32_t seed
        Index max_epochs
        double tol
        Index patience
        cbool cost_has_penalty
        double min_rate, rate_divisor

    Index native_descend_stochastic "steepest::descend_stochastic"(...) except +


def descend_stochastic(Settings settings, X, y, weights, plan, theta):
    cdef Call call = settings.start(X, None, weights)
    cdef StochasticPlan steps = StochasticPlan(
        StepRule(plan.l1, plan.l2, plan.max_error, plan.fit_intercept),
        plan.rate, plan.time, plan.power, plan.shuffle, plan.seed, plan.max_epochs, plan.tol,
        plan.patience, plan.cost_has_penalty, plan.min_rate, plan.rate_divisor,
    )
    cdef const double* targets = input_pointer(y, call.X.rows)
    cdef double* position = output_pointer(theta, call.X.cols + 1)
    cdef Index taken
    is_plain = X.expansion is None and X.index is None and not X.effects
    if steps.shuffle and not (is_plain and call.X.parts.size() == 1):
        raise ValueError("expected one plain array to shuffle")
    call.progress = Progress("descending")
    with nogil:
        taken = native_descend_stochastic(
            call.context, call.X, targets, call.weights, steps, position
        )
    return taken


cdef extern from "passes/dense_algebra/dense_algebra.hpp" namespace "steepest" nogil:
    struct Strided:
        double* data
        Index rows, cols, down, across

    void native_multiply "steepest::multiply"(...) except +
    void native_invert_upper "steepest::invert_upper"(...) except +
    cbool native_inverse_cholesky "steepest::inverse_cholesky"(...) except +
    Index native_pivoted_cholesky "steepest::pivoted_cholesky"(...) except +
    void native_solve_transposed "steepest::solve_transposed"(...) except +
    void native_reduce_to_triangle "steepest::reduce_to_triangle"(...) except +
    void native_pivoted_qr "steepest::pivoted_qr"(...) except +
    void native_bidiagonalize "steepest::bidiagonalize"(...) except +


cdef object with_contiguous_lines(matrix):
    """The matrix, or a copy of it unless it is of float64 with contiguous rows or columns."""
    usable = matrix.dtype == numpy.float64 and 8 in matrix.strides and matrix.flags.aligned
    return matrix if usable else numpy.array(matrix, numpy.float64, order="F")


cdef Strided as_strided(matrix, Index rows, Index cols, int flags=0) except *:
    cdef core.Part part = as_part(matrix, rows, flags)
    if part.cols != cols or not rows * cols:
        raise ValueError(f"expected a matrix of {rows} rows and {cols} columns, and not empty")
    return Strided(
        <double*>part.data, rows, cols, part.row_step // 8, part.col_step // 8
    )


def multiply(Settings settings, a, b):
    cdef Index m = len(a), depth = len(b), n = b.shape[1]
    a, b = with_contiguous_lines(a), with_contiguous_lines(b)
    # Packing a matrix costs more than its product with one vector.
    if n == 1:
        return multiply_vector(settings, a, b[:, 0])[:, None]
    if m == 1:
        return multiply_vector(settings, b.T, a[0])[None]
    cdef Call call = settings.start(None)
    out = empty((m, n), order="F")
    cdef Strided left = as_strided(a, m, depth), right = as_strided(b, depth, n)
    cdef Strided to = as_strided(out, m, n)
    with nogil:
        native_multiply(call.context, left, right, to)
    return out


cdef object multiply_vector(Settings settings, a, v):
    if a.strides[1] == 8:
        slopes = numpy.ascontiguousarray(v)
        return predict(settings, View((a,), *a.shape), slopes, numpy.zeros(1))[0][:, 0]
    return rmatvec(settings, View((a.T,), *a.T.shape), v)


def invert_upper(Settings settings, U):
    cdef Call call = settings.start(None)
    cdef Index n = len(U)
    U, out = with_contiguous_lines(U), empty((n, n), order="F")
    cdef Strided triangle = as_strided(U, n, n), to = as_strided(out, n, n)
    with nogil:
        native_invert_upper(call.context, triangle, to)
    return out


def inverse_cholesky(Settings settings, A, diagonal=None):
    cdef Call call = settings.start(None)
    cdef Index n = len(A)
    A = with_contiguous_lines(A)
    in_place = diagonal is None and A.flags.f_contiguous
    T, variances = A if in_place else empty((n, n), order="F"), empty(n)
    cdef Strided matrix = as_strided(A, n, n), to = as_strided(T, n, n, PyBUF_WRITABLE)
    cdef const double* replaced = input_pointer(diagonal, n)
    cdef double* squares = output_pointer(variances, n)
    cdef bint definite
    with nogil:
        definite = native_inverse_cholesky(call.context, matrix, replaced, to, squares)
    return (T, variances) if definite else None


def pivoted_cholesky(Settings settings, A, double tolerance):
    cdef Call call = settings.start(None)
    cdef Index n = len(A), rank
    A, U, order = with_contiguous_lines(A), empty((n, n), order="F"), empty(n, numpy.int64)
    cdef Strided matrix = as_strided(A, n, n), to = as_strided(U, n, n)
    cdef Index* pivots = index_output(order)
    with nogil:
        rank = native_pivoted_cholesky(call.context, matrix, tolerance, to, pivots)
    return U, order, rank


def solve_transposed(Settings settings, U, B):
    cdef Call call = settings.start(None)
    cdef Index n = len(U), k = B.shape[1]
    U, B, out = with_contiguous_lines(U), with_contiguous_lines(B), empty((n, k), order="F")
    cdef Strided triangle = as_strided(U, n, n), given = as_strided(B, n, k)
    cdef Strided to = as_strided(out, n, k)
    with nogil:
        native_solve_transposed(call.context, triangle, given, to)
    return out


def reduce_rows(Settings settings, rows, Index n):
    return reduce_in_place(settings, numpy.array(rows, numpy.float64), n, 0)


def fold_rows(Settings settings, R, rows):
    return reduce_in_place(settings, numpy.vstack([R, rows], dtype=float), len(R), len(R))


cdef object reduce_in_place(Settings settings, A, Index n, Index triangle):
    cdef Call call = settings.start(None)
    cdef Strided matrix = as_strided(A, len(A), max(n, A.shape[1]))
    with nogil:
        native_reduce_to_triangle(call.context, matrix, n, triangle)
    return A[:n].copy(), A[n:, n:]


def pivoted_qr(Settings settings, A, B):
    cdef Call call = settings.start(None)
    cdef Index m = len(A), n = A.shape[1], size = min(m, n)
    both, order = numpy.hstack([A] if B is None else [A, B], dtype=float), empty(n, numpy.int64)
    cdef Strided matrix = as_strided(both, m, both.shape[1])
    cdef Strided basis = Strided(NULL, 0, 0, 0, 0)
    cdef Index* pivots = index_output(order)
    if B is None:
        Q = empty((m, size), order="F")
        basis = as_strided(Q, m, size)
    with nogil:
        native_pivoted_qr(call.context, matrix, n, pivots, basis)
    return both[:size, :n], Q.T if B is None else both[:size, n:], order


def bidiagonalize(Settings settings, A, B):
    cdef Call call = settings.start(None)
    cdef Index n = A.shape[1]
    both, V = numpy.hstack([A, B], dtype=float), empty((n, n))
    cdef Strided matrix = as_strided(both, max(len(A), n), both.shape[1])
    cdef Strided right = as_strided(V, n, n)
    with nogil:
        native_bidiagonalize(call.context, matrix, n, right)
    reduced = both[:n, :n]
    return reduced.diagonal(), reduced.diagonal(1), both[:n, n:], V


cdef extern from "passes/coordinate/coordinate.hpp" namespace "steepest" nogil:
    struct PenalisedQuadratic:
        Index size
        const double* G
        const double* c
        const double* ridge
        const double* lasso
        const double* low
        const double* high

    struct PenalisedColumns:
        Index rows, size
        const Index* starts
        const int32_t* indices
        const double* values
        const double* weights
        const double* mean
        const double* squares
        const double* ridge
        const double* lasso
        const double* low
        const double* high
        double weight

    struct PenaltyPath:
        Index candidates
        const double* ridges
        const double* lassos

    struct PathLimits:
        double gradient_rounding, most_vif
        Index most_rounds, most_sweeps

    void native_descend_coordinates "steepest::descend_coordinates"(...) except +
    Index native_sweep_columns "steepest::sweep_columns"(...) except +


def descend_coordinates(Settings settings, q, ridges, lassos, limits, start):
    cdef Call call = settings.start(None)
    cdef Index n = len(start), count = len(ridges)
    cdef PenalisedQuadratic quadratic = PenalisedQuadratic(
        n, input_pointer(q.G, n * n), input_pointer(q.c, n), input_pointer(q.ridge, n),
        input_pointer(q.lasso, n), input_pointer(q.low, n), input_pointer(q.high, n),
    )
    cdef PenaltyPath path = PenaltyPath(
        count, input_pointer(ridges, count), input_pointer(lassos, count)
    )
    cdef PathLimits ends
    ends.gradient_rounding, ends.most_vif, ends.most_rounds, ends.most_sweeps = limits
    cdef double target_norm = q.target_norm
    cdef const double* first = input_pointer(start, n)

    points, exact = empty((count, n)), empty(count)
    cdef double* out = output_pointer(points, count * n)
    cdef double* flags = output_pointer(exact, count)
    with nogil:
        native_descend_coordinates(
            call.context, quadratic, path, ends, target_norm, first, out, flags
        )
    return points, exact != 0


def sweep_columns(Settings settings, q, slack, Index most_sweeps, x, residuals):
    cdef Call call = settings.start(None)
    cdef Index n = len(x), m = len(residuals), stored = q.starts[n], sweeps
    cdef const int32_t* indices = NULL
    if q.indices is not None:
        indices = int32_pointer(q.indices, stored)
    cdef PenalisedColumns columns = PenalisedColumns(
        m, n, index_pointer(q.starts, n + 1), indices, input_pointer(q.values, stored),
        input_pointer(q.weights, m), input_pointer(q.mean, n), input_pointer(q.squares, n),
        input_pointer(q.ridge, n), input_pointer(q.lasso, n), input_pointer(q.low, n),
        input_pointer(q.high, n), q.weights.sum(),
    )
    cdef const double* slacks = input_pointer(slack, n)
    cdef double* point = output_pointer(x, n)
    cdef double* rest = output_pointer(residuals, m)
    with nogil:
        sweeps = native_sweep_columns(call.context, columns, slacks, most_sweeps, point, rest)
    return sweeps


cdef extern from "passes/effects/effects.hpp" namespace "steepest" nogil:
    const int effect_columns "steepest::tuning::effect_columns"

    struct Levels:
        const int32_t* codes
        Index count

    struct Crosstab:
        Index rows, cols
        int32_t *starts
        int32_t *columns
        double* weights

    struct Elimination:
        Crosstab table
        const double *totals
        const double *sums
        const double *others
        double* means

    cppclass GrowingRows:
        vector[int32_t] starts, columns
        vector[double] values

    void native_level_sums "steepest::level_sums"(...) except +
    void native_crosstab "steepest::crosstab"(...) except +
    void native_sort_rows "steepest::sort_rows"(...) except +
    void native_eliminate "steepest::eliminate"(...) except +
    void native_eliminate_sorted "steepest::eliminate_sorted"(...) except +
    cbool native_null_basis "steepest::null_basis"(...) except +
    cbool native_shared_weights "steepest::shared_weights"(...) except +
    cbool native_partial_factor "steepest::partial_factor"(...) except +
    void native_solve_factored "steepest::solve_factored"(...) except +


cdef int check_effect_columns(Index width) except -1:
    if not 1 <= width <= effect_columns:
        raise ValueError(f"expected from 1 to {effect_columns} columns")
    return 0


cdef Crosstab as_crosstab(Index rows, Index cols, weights, columns, starts) except *:
    cdef Index size = len(weights)
    return Crosstab(
        rows, cols, int32_pointer(starts, rows + 1), int32_pointer(columns, size),
        output_pointer(weights, size),
    )


cdef Crosstab of_table(table) except *:
    return as_crosstab(table.shape[0], table.shape[1], table.data, table.indices, table.indptr)


cdef Crosstab as_sorted(Index cols, Index ways, starts, columns, weights) except *:
    return Crosstab(
        len(starts) - 1, cols, int32_pointer(starts, len(starts)),
        int32_pointer(columns, len(columns)), output_pointer(weights, len(columns) // ways),
    )


cdef vector[Levels] as_levels(categories, Index rows) except *:
    cdef vector[Levels] levels
    for codes, count in categories:
        levels.push_back(Levels(int32_pointer(codes, rows), count))
    return levels


cdef as_compressed(const GrowingRows& rows):
    cdef Index size = rows.values.size(), count = rows.starts.size() - 1, k
    arrays = empty(size), empty(size, numpy.int32), empty(count + 1, numpy.int32)
    cdef Crosstab copy = as_crosstab(count, 0, arrays[0], arrays[1], arrays[2])
    for k in range(size):
        copy.weights[k], copy.columns[k] = rows.values[k], rows.columns[k]
    for k in range(count + 1):
        copy.starts[k] = rows.starts[k]
    return arrays


def level_sums(Settings settings, X, Y, weights, shift, categories, effects):
    cdef Call call = settings.start(X, Y, weights)
    cdef Index width = call.X.cols + call.Y.cols, size = 0
    check_effect_columns(width)
    cdef vector[Levels] levels = as_levels(categories, call.X.rows)
    for _, count in categories:
        size += count
    out = numpy.zeros((size + 1, width))
    cdef const double* shifts = input_pointer(shift, width)
    cdef const double* known = input_pointer(effects, size * width)
    cdef double* to = output_pointer(out, (size + 1) * width)
    with nogil:
        native_level_sums(
            call.context, call.X, call.Y, call.weights, shifts, levels, known, to
        )
    return out[:size], out[size]


def crosstab(Settings settings, first, others, weights):
    cdef Call call = settings.start(None)
    cdef Index m = len(first.codes), cols = sum([count for _, count in others])
    cdef vector[Levels] levels = as_levels(others, m)
    room = min(m * len(others), first.count * cols)
    entries, columns = empty(room), empty(room, numpy.int32)
    starts = empty(first.count + 1, numpy.int32)
    cdef Crosstab table = as_crosstab(first.count, cols, entries, columns, starts)
    cdef const int32_t* row_codes = int32_pointer(first.codes, m)
    cdef const double* row_weights = input_pointer(weights, m)
    with nogil:
        native_crosstab(call.context, m, row_codes, levels, row_weights, table)
    size = table.starts[table.rows]
    return entries[:size], columns[:size], starts


def sort_rows(Settings settings, first, others, weights):
    cdef Call call = settings.start(None)
    cdef Index m = len(first.codes), ways = len(others)
    cdef vector[Levels] levels = as_levels(others, m)
    starts, columns = empty(first.count + 1, numpy.int32), empty(m * ways, numpy.int32)
    moved = None if weights is None else empty(m)
    cdef Crosstab table = as_sorted(0, ways, starts, columns, moved)
    cdef const int32_t* row_codes = int32_pointer(first.codes, m)
    cdef const double* row_weights = input_pointer(weights, m)
    with nogil:
        native_sort_rows(call.context, m, row_codes, levels, row_weights, table)
    size = table.starts[table.rows]
    return starts, columns[: size * ways], None if moved is None else moved[:size]


def null_basis(Settings settings, categories, weights, ranks, double most_work):
    cdef Call call = settings.start(None)
    cdef Index m = len(categories[0].codes), size = sum([count for _, count in categories[1:]])
    cdef vector[Levels] levels = as_levels(categories, m)
    cdef const double* row_weights = input_pointer(weights, m)
    cdef const int32_t* level_ranks = int32_pointer(ranks, size)
    cdef GrowingRows out
    cdef cbool found
    with nogil:
        found = native_null_basis(call.context, m, levels, row_weights, level_ranks, most_work, out)
    return as_compressed(out) if found else None


def shared_weights(Settings settings, table, totals, Index most_entries):
    cdef Call call = settings.start(None)
    cdef Crosstab entries = of_table(table)
    cdef const double* row_totals = input_pointer(totals, entries.rows)
    cdef GrowingRows out
    cdef cbool found
    with nogil:
        found = native_shared_weights(call.context, entries, row_totals, most_entries, out)
    return as_compressed(out) if found else None


def partial_factor(Settings settings, S, floors, double most_work):
    cdef Call call = settings.start(None)
    cdef Crosstab entries = of_table(S)
    order, pivots = empty(entries.rows, numpy.int32), empty(entries.rows)
    cdef const double* least = input_pointer(floors, entries.rows)
    cdef int32_t* to_order = int32_pointer(order, entries.rows)
    cdef double* to_pivots = output_pointer(pivots, entries.rows)
    cdef GrowingRows out
    cdef cbool whole
    with nogil:
        whole = native_partial_factor(
            call.context, entries, least, most_work, out, to_order, to_pivots)
    return (as_compressed(out), order, pivots), whole


def solve_factored(Settings settings, factor, right):
    (values, columns, starts), order, pivots = factor
    cdef Index size = len(order), width = right.shape[1]
    check_effect_columns(width)
    x = numpy.array(right, order="C")
    cdef Crosstab entries = as_crosstab(size, size, values, columns, starts)
    cdef const int32_t* rows = int32_pointer(order, size)
    cdef const double* divisors = input_pointer(pivots, size)
    cdef double* to = output_pointer(x, size * width)
    with nogil:
        native_solve_factored(entries, rows, divisors, width, to)
    return x


def eliminate(Settings settings, table, totals, sums, others):
    return run_elimination(settings, of_table(table), 0, totals, sums, others, False)


def back_substitute(Settings settings, table, totals, sums, others):
    return run_elimination(settings, of_table(table), 0, totals, sums, others, True)


def eliminate_sorted(Settings settings, rows, totals, sums, others):
    cdef Crosstab table = as_sorted(rows.cols, rows.ways, rows.starts, rows.columns, rows.weights)
    return run_elimination(settings, table, rows.ways, totals, sums, others, False)


def back_substitute_sorted(Settings settings, rows, totals, sums, others):
    cdef Crosstab table = as_sorted(rows.cols, rows.ways, rows.starts, rows.columns, rows.weights)
    return run_elimination(settings, table, rows.ways, totals, sums, others, True)


cdef run_elimination(
    Settings settings, Crosstab table, Index ways, totals, sums, others, bint wants_means
):
    """`ways` is the number of columns of each sorted row, or 0 for a cross-table."""
    cdef Call call = settings.start(None)
    cdef Index rows = table.rows, cols = table.cols
    cdef Index width = (others if sums is None else sums).shape[1]
    check_effect_columns(width)
    out = sums if wants_means else empty((cols, width))
    cdef double* means = output_pointer(out if wants_means else None, rows * width)
    cdef double* to = output_pointer(None if wants_means else out, cols * width)
    cdef Elimination elimination = Elimination(
        table,
        input_pointer(totals, rows), input_pointer(sums, rows * width),
        input_pointer(others, cols * width), means,
    )
    with nogil:
        if ways:
            native_eliminate_sorted(call.context, elimination, ways, width, to)
        else:
            native_eliminate(call.context, elimination, width, to)
    return out


cdef extern from "passes/grouped/grouped.hpp" namespace "steepest" nogil:
    struct CodedRows:
        const int32_t* codes
        Index count
        const double* shifts
        const double* offsets
        const Index* orders
        const double* triangles

    void native_grouped_products "steepest::grouped_products"(...) except +


def grouped_products(Settings settings, X, Y, weights, codes, shifts, preconditioners=None):
    cdef Call call = settings.start_once(X, Y, weights)
    cdef Index count = len(shifts), p = call.X.cols + call.Y.cols
    offsets, orders, triangles = preconditioners or (None, None, None)
    cdef CodedRows groups = CodedRows(
        int32_pointer(codes, call.X.rows), count, input_pointer(shifts, count * p),
        input_pointer(offsets, count * p), index_pointer(orders, count * p),
        input_pointer(triangles, count * p * p),
    )
    products, tallies = empty((count, p + 1, p + 1)), empty((count, 3))
    cdef double* to = output_pointer(products, count * (p + 1) * (p + 1))
    cdef double* counted = output_pointer(tallies, count * 3)
    with nogil:
        native_grouped_products(
            call.context, call.X, call.Y, call.weights, groups, to, counted
        )
    return products, tallies


cdef extern from "passes/leverage/leverage.hpp" namespace "steepest" nogil:
    struct RidgePath:
        Index fits, scores
        const double *shift
        const double *offset
        const double *slopes
        const double *whitening
        const double *shrink
        double base_leverage

    void native_leave_one_out "steepest::leave_one_out"(...) except +


def leave_one_out(Settings settings, X, Y, weights, path, out=None, places=None):
    cdef Call call = settings.start_once(X, Y, weights)
    cdef Index n = call.X.cols, k = call.Y.cols
    cdef Index fits = len(path.shrink), scores = len(path.whitening)
    cdef RidgePath ridges = RidgePath(
        fits, scores, input_pointer(path.shift, n + k), input_pointer(path.offset, n + k),
        input_pointer(path.slopes, fits * k * n), input_pointer(path.whitening, scores * n),
        input_pointer(path.shrink, fits * scores), path.base_leverage,
    )
    sums = empty((fits, k))
    cdef double* to = output_pointer(sums, fits * k)
    cdef double* residuals = NULL
    cdef const Index* indices = index_pointer(places, fits)
    if out is not None:
        residuals = output_pointer(out, len(out) * call.X.rows * k)
        if places is None or not 0 <= places.min() <= places.max() < len(out):
            raise ValueError("expected a place in `out` for each fit")
    with nogil:
        native_leave_one_out(
            call.context, call.X, call.Y, call.weights, ridges, to, residuals, indices
        )
    return sums


cdef extern from "passes/scores/scores.hpp" namespace "steepest" nogil:
    struct WhitenedFit:
        Index rank
        const double *shift
        const double *offset
        const double *slopes
        const double *whitening
        const double *unit
        double constant, leverage_error

    struct Clustering:
        const int32_t* codes
        Index count
        double *sums

    struct ScoreOutputs:
        double *centred
        double *leverage
        double *lone_rows
        double *squares
        double *gradient
        double *g
        double *meat
        double *residuals
        double *leverages
        double *scores

    cppclass ScoreBlocks:
        bint given
        SparseView S
        const double *to_z
        const double *to_fitted
        const double *inverse
        double *sums
        double *meat_weights

    void native_lagged_products "steepest::lagged_products"(...) except +
    void native_add_scores "steepest::add_scores"(...) except +
    void native_moving_sums "steepest::moving_sums"(...) except +

    struct PairCounts:
        Index numbered, distinct

    PairCounts native_number_pairs "steepest::number_pairs"(...) except +


def number_pairs(Settings settings, first, second, Index most):
    cdef Call call = settings.start(None)
    cdef Index m = len(first.codes), across = second.count, cells = first.count * second.count
    codes = empty(m, numpy.int32)
    cdef const int32_t* firsts = int32_pointer(first.codes, m)
    cdef const int32_t* seconds = int32_pointer(second.codes, m)
    cdef int32_t* to = int32_pointer(codes, m)
    cdef PairCounts counts
    with nogil:
        counts = native_number_pairs(call.context, m, firsts, seconds, across, cells, most, to)
    return codes, counts.numbered, counts.distinct


def add_scores(
    Settings settings, X, Y, weights, fit, sums, power=None, codes=(), residuals=None, leverages=None,
    scores=None, blocks=None,
):
    cdef Call call = settings.start_once(X, Y, weights)
    cdef Index m = call.X.rows, n = call.X.cols, k = call.Y.cols
    cdef Index rank = len(fit.whitening), q = fit.size
    cdef int exponent = power or 0
    cdef WhitenedFit whitened = WhitenedFit(
        rank, input_pointer(fit.shift, n + k), input_pointer(fit.offset, n + k),
        input_pointer(fit.slopes, k * n), input_pointer(fit.whitening, rank * n),
        input_pointer(fit.unit, k), fit.constant, fit.leverage_error,
    )
    cdef ScoreOutputs out = ScoreOutputs(
        output_pointer(sums.centred, n + k), output_pointer(sums.leverage, 1),
        output_pointer(sums.lone_rows, 1), output_pointer(sums.squares, k),
        output_pointer(sums.gradient, k * q), output_pointer(sums.g, k * q),
        output_pointer(None if power is None else sums.meat, k * q * q),
        output_pointer(residuals, m * k), output_pointer(leverages, m),
        output_pointer(scores, m * k * q),
    )
    cdef vector[Clustering] ways
    for each, totals in zip(codes, sums.by_cluster, strict=True):
        ways.push_back(Clustering(
            int32_pointer(each, m), len(totals), output_pointer(totals, len(totals) * k * q)
        ))
    cdef ScoreBlocks beside
    cdef Index columns
    if blocks is not None:
        beside.given = True
        read_blocks(&beside.S, blocks.X)
        if beside.S.rows != m:
            raise ValueError(f"expected {m} rows in every block")
        columns = beside.S.cols
        beside.to_z = input_pointer(blocks.to_z, (columns + 1) * q)
        beside.to_fitted = input_pointer(blocks.to_fitted, (columns + 1) * k)
        beside.inverse = input_pointer(blocks.inverse, columns * columns)
        beside.sums = output_pointer(blocks.sums, k * columns * (3 if power is None else 3 + q))
        beside.meat_weights = output_pointer(None if power is None else blocks.meat_weights, k * m)
    with nogil:
        native_add_scores(
            call.context, call.X, call.Y, call.weights, whitened, exponent, ways, out, beside
        )


def sparse_lagged_products(Settings settings, X, factors, scores, places, Index window, own, out):
    cdef Call call = settings.start(None)
    cdef SparseView S
    read_blocks(&S, X)
    cdef Index first, end, width = scores.shape[1]
    first, end, _ = own.indices(S.rows)
    smoothed = empty((end - first, width))
    cdef const double* of_rows = input_pointer(factors, S.rows)
    cdef const double* dense = input_pointer(scores, S.rows * width)
    cdef const void* times = run_of(places, S.rows, core.Type.i64, core.Type.i64)
    cdef double* near = output_pointer(smoothed, (end - first) * width)
    cdef double* to = output_pointer(out, S.cols * S.cols)
    with nogil:
        native_lagged_products(
            call.context, S, of_rows, dense, width, <const Index*> times, window, first, end, near, to
        )
    return smoothed


def moving_sums(Settings settings, entering, leaving, total):
    cdef Index rows = len(entering), width = total.size
    cdef const double* first = input_pointer(entering, rows * width)
    cdef double* last = output_pointer(leaving, rows * width)
    cdef double* sums = output_pointer(total, width)
    with nogil:
        native_moving_sums(settings.kernels[0], first, last, rows, width, sums)


cdef extern from "passes/sorting/sorting.hpp" namespace "steepest" nogil:
    struct KeyRange:
        Index low, high

    vector[Index] native_sorted_bounds "steepest::sorted_bounds"(...) except +
    KeyRange native_key_range "steepest::key_range"(...) except +
    void native_counting_sort "steepest::counting_sort"(...) except +


cdef extern from "passes/sorting/labels.hpp" namespace "steepest" nogil:
    cppclass Label:
        const char* data "bytes().data"()
        Index size "bytes().size"()

    struct ArrowArray:
        Index length, null_count, offset
        const void** buffers

    cppclass ArrowColumn:
        vector[ArrowArray] chunks
        void read(void* stream) except +
        void require_text() except +
        Index rows()

    vector[Index] native_factorize_integers "steepest::factorize_integers"(...) except +
    vector[Label] native_factorize_bytes "steepest::factorize_bytes"(...) except +
    vector[Label] native_factorize_text "steepest::factorize_text"(...) except +
    vector[Label] native_factorize_read "steepest::factorize_read"(...) except +
    void native_recode "steepest::recode"(...) except +


cdef object index_array(const vector[Index]& values):
    array = empty(values.size(), numpy.int64)
    copy(values.const_begin(), values.const_end(), index_output(array))
    return array


ctypedef fused Key:
    int32_t
    Index


def group_rows(Settings settings, keys):
    if keys.itemsize == 4:
        return group_keys[int32_t](settings, keys, int32_pointer(keys, len(keys)))
    return group_keys[Index](settings, keys, index_pointer(keys, len(keys)))


cdef object group_keys(Settings settings, keys, const Key* values):
    cdef Call call = settings.start(None)
    cdef Index rows = len(keys)
    cdef vector[Index] bounds
    cdef KeyRange extremes
    if rows == 0:
        return Grouping(numpy.zeros(1, numpy.int64), None)
    with nogil:
        bounds = native_sorted_bounds(call.context, values, rows)
    if not bounds.empty():
        return Grouping(index_array(bounds), None)
    with nogil:
        extremes = native_key_range(call.context, values, rows)
    span = <object>extremes.high - <object>extremes.low + 1
    if span > rows:  # a count for each possible key would outgrow the keys themselves
        return group_rows(settings, factorize(settings, keys)[0])
    order, ends = empty(rows, numpy.int64), numpy.zeros(span + 1, numpy.int64)
    cdef Index* to = index_output(order)
    cdef Index* counted = index_output(ends) + 1
    with nogil:
        native_counting_sort(call.context, values, rows, extremes, to, counted)
    return Grouping(ends[numpy.append(True, ends[1:] != ends[:-1])], order)


def factorize(Settings settings, items):
    cdef Call call = settings.start(None)
    cdef Index rows = len(items), width = items.itemsize, k
    items, codes = numpy.require(items, None, ["C", "A"]), empty(rows, numpy.int32)
    cdef const char* start = bytes_of(items)
    cdef int32_t* to = int32_pointer(codes, rows)
    cdef vector[Index] values
    cdef vector[Label] labels
    if items.dtype.kind == "i" and width >= 4:
        with nogil:
            if width == 4:
                values = native_factorize_integers(call.context, <const int32_t*>start, rows, to)
            else:
                values = native_factorize_integers(call.context, <const Index*>start, rows, to)
        return codes, index_array(values).astype(items.dtype, copy=False)
    with nogil:
        labels = native_factorize_bytes(call.context, start, rows, width, to)
    distinct = empty(labels.size(), items.dtype)
    cdef char* copies = bytes_of(distinct)
    for k in range(<Index>labels.size()):
        memcpy(copies + k * width, labels[k].data(), width)
    return codes, distinct


cdef char* bytes_of(array) except? NULL:
    """The start of a contiguous 1-D array."""
    return <char*>as_part(array.view(numpy.uint8), array.nbytes).data


def factorize_text(Settings settings, column):
    if isinstance(column, numpy.ndarray):
        return factorize_objects(settings, column)
    cdef Call call = settings.start(None)
    cdef ArrowColumn text
    capsule = column.__arrow_c_stream__()
    text.read(PyCapsule_GetPointer(capsule, "arrow_array_stream"))
    text.require_text()
    codes = empty(text.rows(), numpy.int32)
    cdef int32_t* to = int32_pointer(codes, text.rows())
    cdef vector[Label] labels
    with nogil:
        labels = native_factorize_text(call.context, text, to)
    return codes, decoded(labels)


cdef class Lender:
    """Releases a column's chunks once nothing reads them."""

    cdef ArrowColumn column


cdef class Loan:
    """Bytes of such a chunk, for numpy to wrap."""

    cdef Lender lender
    cdef void* start
    cdef Index size

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.start, self.size, True, flags)


cdef object borrowed(Lender lender, const void* start, Index size, dtype):
    cdef Loan loan = Loan.__new__(Loan)
    loan.lender, loan.start, loan.size = lender, <void*>start, size
    return numpy.frombuffer(loan, dtype)


def arrow_chunks(Settings settings, column, dtype):
    cdef Lender lender = Lender.__new__(Lender)
    cdef ArrowArray chunk
    cdef Index size = dtype.itemsize
    capsule = column.__arrow_c_stream__()
    lender.column.read(PyCapsule_GetPointer(capsule, "arrow_array_stream"))
    chunks = []
    for chunk in lender.column.chunks:
        if not chunk.length:
            continue
        values = borrowed(
            lender, <const char*>chunk.buffers[1] + chunk.offset * size, chunk.length * size, dtype
        )
        valid = None
        if chunk.null_count and chunk.buffers[0]:
            valid = borrowed(lender, chunk.buffers[0], (chunk.offset + chunk.length + 7) // 8, "u1")
        chunks.append((values, valid, chunk.offset))
    return chunks


cdef list decoded(vector[Label]& labels):
    cdef size_t k
    return [labels[k].data()[: labels[k].size()].decode() for k in range(labels.size())]


cdef extern from "Python.h":
    const char* utf8_of "PyUnicode_AsUTF8AndSize"(PyObject*, Py_ssize_t*)

cdef object numpy_str = numpy.str_


cdef const char* text_at(void* source, Index row, Index* size) noexcept:
    cdef Py_buffer* objects = <Py_buffer*>source
    cdef PyObject* item = (<PyObject**>(<char*>objects.buf + row * objects.strides[0]))[0]
    cdef Py_ssize_t length = 0
    cdef const char* text = NULL
    if item != NULL and (item.ob_type == <void*>str or item.ob_type == <void*>numpy_str):
        text = utf8_of(item, &length)
        if text == NULL:  # it has a lone surrogate
            PyErr_Clear()
    size[0] = length
    return text


cdef object factorize_objects(Settings settings, items):
    """Only the thread that holds the GIL may read them."""
    cdef Index rows = len(items)
    cdef Py_buffer objects
    cdef vector[Label] labels
    if items.ndim != 1 or items.dtype != object:
        raise ValueError("expected one column of objects")
    codes = empty(rows, numpy.int32)
    cdef int32_t* to = int32_pointer(codes, rows)
    PyObject_GetBuffer(items, &objects, PyBUF_RECORDS_RO)
    try:
        labels = native_factorize_read(settings.kernels[0], text_at, &objects, rows, to)
    finally:
        PyBuffer_Release(&objects)
    return codes, decoded(labels)


def recode(Settings settings, codes, places):
    cdef Call call = settings.start(None)
    codes = numpy.require(codes, None if codes.itemsize < 4 else numpy.int32, ["C", "A"])
    cdef Index rows = len(codes), width = codes.itemsize, count = len(places)
    out = empty(rows, numpy.int32)
    cdef const char* start = bytes_of(codes)
    cdef const int32_t* table = int32_pointer(places, count)
    cdef int32_t* to = int32_pointer(out, rows)
    with nogil:
        native_recode(call.context, start, width, rows, table, count, to)
    return out


cdef extern from "passes/sparse/sparse.hpp" namespace "steepest" nogil:
    struct SparseBlock:
        Index first, cols
        const void *indptr
        const void *indices
        const void *data
        Index stored
        bint long_indptr, long_indices, is_float32

    cppclass SparseView:
        Index rows, cols
        vector[SparseBlock] blocks
        vector[core.View] values

    void native_sparse_predict "steepest::sparse_predict"(...) except +
    void native_sparse_gradient "steepest::sparse_gradient"(...) except +
    void native_sparse_products "steepest::sparse_products"(...) except +
    void native_sparse_moments "steepest::sparse_moments"(...) except +
    void native_sparse_gram "steepest::sparse_gram"(...) except +
    void native_sparse_compensated_gradient "steepest::sparse_compensated_gradient"(...) except +


cdef extern from "passes/conjugate/conjugate.hpp" namespace "steepest" nogil:
    struct NormalEquations:
        const double *weights
        const double *centre
        const double *ridge
        const double *preconditioner
        const double *gauge
        const double *null
        Index nullity
        const double *gram

    Index native_conjugate_steps "steepest::conjugate_steps"(...) except +


cdef const void* run_of(array, Index size, core.Type narrow, core.Type wide) except? NULL:
    """The start of `size` contiguous numbers of either type."""
    cdef core.Part part = as_part(array, size)
    if part.type != narrow and part.type != wide or not array.flags.c_contiguous:
        raise ValueError(f"a sparse block cannot hold this array of {array.dtype}")
    return part.data


cdef int read_blocks(SparseView* view, X) except -1:
    cdef SparseBlock block
    view.rows = X.rows
    view.values.resize(len(X.sparse))
    for source in X.sparse:
        block = SparseBlock(view.cols, source.cols, NULL, NULL, NULL, 0, 0, 0, 0)
        if hasattr(source, "codes"):
            block.indices = run_of(source.codes, view.rows, core.Type.i32, core.Type.i32)
            if source.values is not None:
                read_view(&view.values[view.blocks.size()], source.values)
        else:
            block.stored = len(source.indices)
            block.indptr = run_of(source.indptr, view.rows + 1, core.Type.i32, core.Type.i64)
            block.indices = run_of(source.indices, block.stored, core.Type.i32, core.Type.i64)
            block.data = run_of(source.data, block.stored, core.Type.f32, core.Type.f64)
            block.long_indptr = source.indptr.itemsize == 8
            block.long_indices = source.indices.itemsize == 8
            block.is_float32 = source.data.itemsize == 4
        view.blocks.push_back(block)
        view.cols += block.cols
    return 0


def sparse_predict(Settings settings, X, w, out):
    cdef Call call = settings.start(None)
    cdef SparseView S
    read_blocks(&S, X)
    cdef Index k = len(w)
    cdef const double* slopes = input_pointer(w, k * S.cols)
    cdef double* to = output_pointer(out, S.rows * k)
    with nogil:
        native_sparse_predict(call.context, S, slopes, k, to)


def sparse_gradient(Settings settings, X, w, weights, r):
    cdef Call call = settings.start(X.dense, None, weights)
    cdef SparseView S
    read_blocks(&S, X)
    out = empty(S.cols)
    cdef const double* slopes = input_pointer(w, S.cols)
    cdef double* residuals = output_pointer(r, S.rows)
    cdef double* to = output_pointer(out, S.cols)
    with nogil:
        native_sparse_gradient(call.context, S, slopes, call.weights, residuals, to)
    return out


def sparse_conjugate_steps(
    Settings settings, X, weights, columns, null, b, double goal, double flat, Index most
):
    cdef bint is_gram = not hasattr(X, "sparse")
    cdef Call call = settings.start(None if is_gram else X.dense, None, weights)
    cdef SparseView S
    if is_gram:
        S.cols = len(X)
    else:
        read_blocks(&S, X)
    cdef Index n = S.cols, nullity = len(null), steps
    cdef const double* table = input_pointer(columns, 4 * n)
    cdef NormalEquations system = NormalEquations(
        call.weights, table, table + n, table + 2 * n, table + 3 * n, NULL, nullity, NULL
    )
    if is_gram:
        system.gram = input_pointer(X, n * n)
    if nullity:
        system.null = input_pointer(null, nullity * n)
    x, residual, log = empty(n), b.copy(), empty((most + 1, 3))
    cdef double* to = output_pointer(x, n)
    cdef double* left = output_pointer(residual, n)
    cdef double* notes = output_pointer(log, 3 * (most + 1))
    with nogil:
        steps = native_conjugate_steps(call.context, S, system, to, left, goal, flat, most, notes)
    return x, log[:steps]


def sparse_cross_products(Settings settings, X, dense, Y, weights):
    cdef Call call = settings.start_once(dense, Y, weights)
    cdef SparseView S
    read_blocks(&S, X)
    cdef Index p = call.X.cols + call.Y.cols
    if call.X.rows != S.rows:
        raise ValueError(f"expected {S.rows} rows")
    shift, offset, sums = empty(p), empty(p), empty((S.cols, p + 1))
    out, corner = empty((call.X.cols, p)), empty(call.Y.cols)
    cdef double* shifts = output_pointer(shift, p)
    cdef double* offsets = output_pointer(offset, p)
    cdef double* to = output_pointer(out, call.X.cols * p)
    cdef double* squares = output_pointer(corner, call.Y.cols)
    cdef double* mixed = output_pointer(sums, S.cols * (p + 1))
    cdef double weight
    with nogil:
        weight = native_cross_products(
            call.context, call.X, call.Y, call.weights, shifts, offsets, to, squares, S, mixed
        )
    return (weight, shift, offset, out, corner), sums


def sparse_products(Settings settings, X, dense, Y, shift, weights):
    cdef Call call = settings.start_once(dense, Y, weights)
    cdef SparseView S
    read_blocks(&S, X)
    cdef Index p = call.X.cols + call.Y.cols
    if call.X.rows != S.rows:
        raise ValueError(f"expected {S.rows} rows")
    out = empty((S.cols, p + 1))
    cdef const double* shifts = input_pointer(shift, p)
    cdef double* to = output_pointer(out, S.cols * (p + 1))
    with nogil:
        native_sparse_products(call.context, S, call.X, call.Y, shifts, call.weights, to)
    return out


def sparse_moments(Settings settings, X, weights, bint skip_nan):
    cdef Call call = settings.start_once(X.dense, None, weights)
    cdef SparseView S
    read_blocks(&S, X)
    out = empty((S.cols, 6))
    cdef double* to = output_pointer(out, S.cols * 6)
    with nogil:
        native_sparse_moments(call.context, S, call.weights, skip_nan, to)
    return out.T


def sparse_gram(Settings settings, X, weights, places, out):
    cdef Call call = settings.start_once(X.dense, None, weights)
    cdef SparseView S
    read_blocks(&S, X)
    cdef Index stride = out.shape[1]
    cdef const Index* indices = index_pointer(places, S.cols)
    cdef double* to = output_pointer(out, len(out) * stride)
    if not 0 <= places.min() <= places.max() < min(out.shape):
        raise ValueError("expected a place in `out` for each column")
    with nogil:
        native_sparse_gram(call.context, S, call.weights, indices, stride, to)


def sparse_compensated_gradient(Settings settings, X, y, weights, high, low):
    cdef Call call = settings.start_once(X.dense, y, weights)
    cdef SparseView S
    read_blocks(&S, X)
    cdef Index n = call.X.cols + S.cols
    out = empty((n + 2, 2))
    cdef const double* highs = input_pointer(high, n + 1)
    cdef const double* lows = input_pointer(low, n + 1)
    cdef double* to = output_pointer(out, 2 * (n + 2))
    with nogil:
        native_sparse_compensated_gradient(
            call.context, S, call.X, call.Y, call.weights, highs, lows, to
        )
    return out.T


cdef extern from "passes/small/small.hpp" namespace "steepest" nogil:
    struct SmallLimits:
        double smallest_square, largest_square, constant_share, most_vif, most_noise

    struct SmallDependence:
        const double* common
        double singular, rounding, error

    struct SmallOptions:
        double ridge
        cbool intercept
        double tol
        const double* noise
        SmallLimits limits
        cbool trusts_zeros
        const SmallDependence* dependence

    struct RefinementLimits:
        double gram_rounding, negligible_error, unchecked_step
        Index most_steps

    struct SmallFit:
        double* theta
        double* inverse_root
        double* mean
        double* norms
        double* residual_norm
        double weight

    cbool native_fit_small "steepest::fit_small"(...) except +


cdef int set_dependence(SmallOptions* options, SmallDependence* room, given, Index n) except -1:
    options.dependence = NULL
    if given is not None:
        room.common = input_pointer(given.common, n * n)
        room.singular, room.rounding, room.error = given[1:]
        options.dependence = room
    return 0


def fit_small(Settings settings, X, Y, weights, double ridge, bint intercept, double tol, limits):
    cdef Call call = settings.start(X, Y, weights)
    cdef Index n = call.X.cols, k = call.Y.cols
    cdef SmallOptions options
    cdef RefinementLimits refinement
    options.ridge, options.intercept, options.tol = ridge, intercept, tol
    options.trusts_zeros = False
    options.dependence = NULL
    (
        options.limits.smallest_square, options.limits.largest_square,
        options.limits.constant_share, options.limits.most_vif, options.limits.most_noise,
        refinement.gram_rounding, refinement.negligible_error, refinement.unchecked_step,
        refinement.most_steps,
    ) = limits

    cdef vector[double] same_noise
    noise = X.noise()
    if isinstance(noise, float):
        same_noise.assign(<size_t>n, <double>noise)
        options.noise = same_noise.data()
    else:
        options.noise = input_pointer(noise, n)

    theta, inverse_root = empty((k, n + 1)), empty((n, n))
    mean, norms, residual_norm = empty(n + k), empty(n + k), empty(k)
    cdef SmallFit fit = SmallFit(
        output_pointer(theta, k * (n + 1)), output_pointer(inverse_root, n * n),
        output_pointer(mean, n + k), output_pointer(norms, n + k),
        output_pointer(residual_norm, k), 0,
    )
    cdef bint certain
    with nogil:
        certain = native_fit_small(
            call.context, call.X, call.Y, call.weights, options, refinement, fit
        )
    return (theta, fit.weight, mean, norms, residual_norm, inverse_root) if certain else None


cdef extern from "passes/groups/groups.hpp" namespace "steepest" nogil:
    struct GroupLimits:
        RefinementLimits refinement
        double promised_error, squares_error, refined_vif
        bint spares_factors

    cppclass GroupData:
        core.View columns
        core.Expansion expansion
        Index features, targets
        cbool weighted

    struct GroupRuns:
        Index count
        const Index* bounds
        const Index* order
        const double* scale
        const double* shift
        const double* penalty
        const Index* targets
        core.Part table

    struct GroupFits:
        uint8_t* certain
        Index* rows
        Index* rank
        double* theta
        double* residual_norm
        double* r2
        double* roots
        double* errors

    struct GroupMoments:
        double* weight
        double* mean
        double* norms

    void native_fit_groups "steepest::fit_groups"(...) except +
    void native_group_moments "steepest::group_moments"(...) except +


cdef Index set_group_data(GroupData* data, Call call, X, Y, weights) except -1:
    """Returns the number of inputs."""
    data.features, data.targets, data.weighted = call.X.cols, call.Y.cols, weights is not None
    data.expansion = call.X.expansion
    data.columns.rows = call.X.rows
    for array in X.parts:
        add_part(&data.columns, array)
    cdef Index inputs = data.columns.cols
    add_part(&data.columns, Y)
    if weights is not None:
        add_part(&data.columns, weights)
    return inputs


cdef GroupRuns as_group_runs(groups, Y, Index inputs, Index n) except *:
    cdef Index g = len(groups.bounds) - 1
    cdef core.Part table
    if groups.targets is not None:
        table = as_part(Y, len(Y))
    return GroupRuns(
        g, index_pointer(groups.bounds, g + 1), index_pointer(groups.order, groups.bounds[g]),
        input_pointer(groups.scale, g * inputs),
        input_pointer(groups.shift, g * inputs), input_pointer(groups.penalty, g * n * n),
        index_pointer(groups.targets, g), table,
    )


cdef own_targets(Y, groups):
    """Groups that are targets have a blank one, which the pass fills in."""
    return Y if groups.targets is None else numpy.broadcast_to(0.0, len(Y))


cdef GroupMoments as_group_moments(weight, mean, norms, Index g, Index p) except *:
    return GroupMoments(
        output_pointer(weight, g), output_pointer(mean, g * p), output_pointer(norms, g * p)
    )


def group_moments(Settings settings, X, Y, weights, groups):
    target = own_targets(Y, groups)
    cdef Call call = settings.start(X, target)
    cdef GroupData data
    cdef Index inputs = set_group_data(&data, call, X, target, weights)
    cdef GroupRuns each = as_group_runs(groups, Y, inputs, data.features)
    cdef Index g = each.count, p = data.features + data.targets
    weight, mean, norms = empty(g), empty((g, p)), empty((g, p))
    cdef GroupMoments moments = as_group_moments(weight, mean, norms, g, p)
    with nogil:
        native_group_moments(call.context, data, each, moments)
    return weight, mean, norms


cdef extern from "passes/group_roots/group_roots.hpp" namespace "steepest" nogil:
    struct GroupRoots:
        const Index* bounds
        double* root
        double* root_weights
        double* shift
        double* offset

    struct PlacedRoots:
        const Index* places
        const Index* bounds
        const double* root
        const double* root_weights
        const double* shift
        const double* offset

    struct RootPairs:
        Index count, features, targets
        PlacedRoots a, b

    void native_group_roots "steepest::group_roots"(...) except +
    void bound_merged_roots(const RootPairs&, Index*)
    void native_merge_roots "steepest::merge_roots"(...) except +


def group_roots(Settings settings, X, Y, weights, groups, bint centred):
    cdef Call call = settings.start(X, Y)
    cdef GroupData data
    cdef Index inputs = set_group_data(&data, call, X, Y, weights)
    cdef GroupRuns each = as_group_runs(groups, Y, inputs, data.features)
    cdef Index g = each.count * centred, p = data.features + data.targets
    sizes = numpy.clip(numpy.diff(groups.bounds) - centred, 0, data.features + 1)
    bounds = numpy.append(0, sizes.cumsum())
    root, root_weights = empty((bounds[each.count], p)), empty(g)
    shift, offset = empty((g, p)), empty((g, p))
    cdef GroupRoots out = GroupRoots(
        index_pointer(bounds, each.count + 1), output_pointer(root, root.size),
        output_pointer(root_weights if centred else None, g),
        output_pointer(shift, g * p), output_pointer(offset, g * p),
    )
    with nogil:
        native_group_roots(call.context, data, each, out)
    return bounds, root, root_weights, shift, offset


cdef PlacedRoots as_placed_roots(list roots, places, Index count, Index p) except *:
    bounds, root, root_weights, shift, offset = roots
    cdef Index g = len(root_weights)
    if count and places.max() >= g:
        raise ValueError(f"expected places among {g} groups")
    return PlacedRoots(
        index_pointer(places, count), index_pointer(bounds, g + 1),
        input_pointer(root, bounds[g] * p), input_pointer(root_weights, g),
        input_pointer(shift, g * p), input_pointer(offset, g * p),
    )


def merge_roots(Settings settings, Index features, a, in_a, b, in_b):
    cdef Call call = settings.start(None)
    cdef Index g = len(in_a), p = a.root.shape[1]
    ours, theirs = list(map(numpy.ascontiguousarray, a)), list(map(numpy.ascontiguousarray, b))
    cdef RootPairs pairs = RootPairs(
        g, features, p - features,
        as_placed_roots(ours, in_a, g, p), as_placed_roots(theirs, in_b, g, p),
    )
    bounds = empty(g + 1, numpy.int64)
    bound_merged_roots(pairs, index_output(bounds))
    root, root_weights, shift, offset = empty((bounds[g], p)), empty(g), empty((g, p)), empty((g, p))
    cdef GroupRoots out = GroupRoots(
        index_pointer(bounds, g + 1), output_pointer(root, root.size),
        output_pointer(root_weights, g), output_pointer(shift, g * p), output_pointer(offset, g * p),
    )
    with nogil:
        native_merge_roots(call.context, pairs, out)
    return bounds, root, root_weights, shift, offset


def fit_groups(Settings settings, X, Y, weights, groups, double ridge, bint intercept, limits, out):
    target = own_targets(Y, groups)
    cdef Call call = settings.start(X, target)
    cdef GroupData data
    cdef Index inputs = set_group_data(&data, call, X, target, weights)
    cdef GroupRuns each = as_group_runs(groups, Y, inputs, data.features)
    cdef Index n = data.features, k = data.targets, g = each.count

    cdef SmallOptions options
    cdef RefinementLimits refinement
    noise = numpy.full(n, X.noise())
    options.ridge, options.intercept, options.tol = ridge, intercept, 0
    options.noise, options.trusts_zeros = input_pointer(noise, n), True
    (
        options.limits.smallest_square, options.limits.largest_square,
        options.limits.constant_share, options.limits.most_vif, options.limits.most_noise,
        refinement.gram_rounding, refinement.negligible_error, refinement.unchecked_step,
        refinement.most_steps,
    ) = limits.small
    cdef SmallDependence dependence
    set_dependence(&options, &dependence, limits.dependence, n)
    cdef GroupLimits own = GroupLimits(
        refinement, limits.promised_error, limits.squares_error, limits.refined_vif,
        limits.spares_factors,
    )

    cdef GroupMoments moments = as_group_moments(out.weight, out.mean, out.norms, g, n + k)
    certain = empty(g, bool)
    cdef GroupFits fits = GroupFits(
        <uint8_t*>as_part(certain, g).data,
        <Index*>address(out.rows, g, True, PyBUF_WRITABLE),
        <Index*>address(out.rank, g, True, PyBUF_WRITABLE),
        output_pointer(out.theta, g * k * (n + 1)), output_pointer(out.residual_norm, g * k),
        output_pointer(out.r2, g * k), output_pointer(out.roots, g * n * n),
        output_pointer(out.stderr, g * k * (n + 1)),
    )
    with nogil:
        native_fit_groups(call.context, data, each, options, own, moments, fits)
    return certain


cdef extern from "passes/windows/windows.hpp" namespace "steepest" nogil:
    const Index most_window_features

    struct Windows:
        const Index* bounds
        Index groups, reach
        double half_life
        const Index* places
        uint8_t* pending
        const Index* lengths
        const Index* times

    struct WindowSystem:
        Index features, targets
        SmallOptions options
        const double* penalty
        const double* to_user
        const double* may_be_constant
        double precise_vif, rounding, error, least_residual
        double leverage_rounding, same_data, estimable, refined_vif

    struct WindowFits:
        Index* rows
        double* theta
        double* r2
        double* residual_norm
        Index* rank
        double* stderrs
        double* own_theta
        double* weight
        double* mean
        double* norms
        double* roots

    struct WindowMoments:
        Index features, means
        bint intercept
        double rounding
        const Index* rank
        const double* roots
        const double* mean
        const double* weight
        const double* weight_unit
        double* moments
        double* variances
        double* summaries

    void native_fit_windows "steepest::fit_windows"(...) except +
    void native_whiten_windows "steepest::whiten_windows"(...) except +
    void native_window_lengths "steepest::window_lengths"(...) except +


cdef Windows as_windows(windows, Index m) except *:
    cdef Index groups = len(windows.bounds) - 1
    return Windows(
        index_pointer(windows.bounds, groups + 1), groups, windows.reach,
        windows.half_life or 0, index_pointer(windows.places, m),
        <uint8_t*>as_part(windows.pending, m, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE).data,
        index_pointer(windows.lengths, m), index_pointer(windows.times, m),
    )


def window_lengths(Settings settings, times, bounds, unsigned long long oldest):
    cdef Call call = settings.start(None)
    cdef Index m = bounds[len(bounds) - 1], groups = len(bounds) - 1
    lengths = numpy.empty(m, numpy.int64)
    cdef const Index* of_rows = index_pointer(times, m)
    cdef const Index* of_groups = index_pointer(bounds, groups + 1)
    cdef Index* out = <Index*>address(lengths, m, True, PyBUF_WRITABLE)
    with nogil:
        native_window_lengths(call.context, of_rows, of_groups, groups, oldest, out)
    return lengths


def fit_windows(Settings settings, X, Y, weights, windows, system, fits):
    cdef Call call = settings.start(X, Y, weights)
    cdef Index m = call.X.rows, n = call.X.cols, k = call.Y.cols, g = len(fits.rows)
    if n > most_window_features:
        return False
    cdef Windows cut = as_windows(windows, m)

    cdef WindowSystem shared
    noise = numpy.full(n, X.noise())
    shared.features, shared.targets = n, k
    shared.options.ridge = shared.options.tol = 0
    shared.options.intercept, shared.options.trusts_zeros = system.intercept, True
    shared.options.noise = input_pointer(noise, n)
    cdef SmallDependence dependence
    set_dependence(&shared.options, &dependence, system.dependence, n)
    shared.penalty = input_pointer(system.penalty, n * n)
    shared.to_user = input_pointer(system.to_user, (n + 1) * (n + 1))
    shared.may_be_constant = input_pointer(system.may_be_constant, n)
    (
        shared.options.limits.smallest_square, shared.options.limits.largest_square,
        shared.options.limits.constant_share, shared.options.limits.most_vif,
        shared.options.limits.most_noise,
    ) = system.small[:5]
    (
        shared.precise_vif, shared.rounding, shared.error, shared.least_residual,
        shared.leverage_rounding, shared.same_data, shared.estimable, shared.refined_vif,
    ) = system.limits

    cdef Index size = g * k * (n + 1)
    cdef WindowFits out = WindowFits(
        <Index*>address(fits.rows, g, True, PyBUF_WRITABLE), output_pointer(fits.theta, size),
        output_pointer(fits.r2, g * k), output_pointer(fits.residual_norm, g * k),
        <Index*>address(fits.rank, g, True, PyBUF_WRITABLE), output_pointer(fits.stderr, size),
        output_pointer(fits.own_theta, size), output_pointer(fits.weight, g),
        output_pointer(fits.mean, g * (n + k)), output_pointer(fits.norms, g * (n + k)),
        output_pointer(fits.roots, g * n * n),
    )
    with nogil:
        native_fit_windows(call.context, call.X, call.Y, call.weights, cut, shared, out)
    return True


def whiten_windows(Settings settings, X, Y, weights, windows, fits):
    cdef Call call = settings.start(X, Y, weights)
    cdef Index n = call.X.cols, g = len(fits.rank), means = fits.mean.shape[1]
    if n > most_window_features:
        return False
    cdef Windows cut = as_windows(windows, call.X.rows)
    cdef WindowMoments out = WindowMoments(
        n, means, fits.intercept, fits.rounding, index_pointer(fits.rank, g),
        input_pointer(fits.roots, g * n * n), input_pointer(fits.mean, g * means),
        input_pointer(fits.weight, g), input_pointer(fits.weight_unit, g),
        output_pointer(fits.moments, g * (n + 1) * (n + 1)),
        output_pointer(fits.variances, g * (n + 1)), output_pointer(fits.summaries, g * 4),
    )
    with nogil:
        native_whiten_windows(call.context, call.X, call.Y, call.weights, cut, out)
    return True
