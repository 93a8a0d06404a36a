# cython: language_level=3, freethreading_compatible=True, auto_pickle=False, binding=False
"""The native backend: unpacks arrays, releases the GIL and calls one C++ pass.

protocol.py says what each method computes. Arguments keep their arrays alive during a call.
"""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t as Index, uint8_t
from libcpp cimport bool as cbool

from steepest._backend cimport small_core
from steepest._backend cimport leverage_core
from steepest._backend cimport sparse_core
from steepest._backend cimport effects_core
from steepest._backend cimport scores_core
from steepest._backend cimport grouped_core
from steepest._backend cimport coordinate_core
from steepest._backend cimport groups_core
from steepest._backend cimport windows_core
from steepest._backend cimport sorting_core
from steepest._backend cimport algebra_core
from steepest._backend cimport passes as core

import numpy

from steepest._backend.matrix import View
from steepest._progress import Progress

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


cdef int read_view(core.View* view, source) except -1:
    index = source.index
    stored = source if index is None else source.whole
    view.rows = stored.rows
    for array in <tuple?>stored.parts:
        add_part(view, array)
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
    cdef core.Objective objective
    cdef const double* weights
    cdef object progress

    def __dealloc__(self):
        if self.progress is not None:
            self.progress.close()


cdef class Passes:
    """The settings, and the start of a call. Each family of passes extends the one before."""

    cdef const core.Kernels* kernels
    cdef int threads

    def __init__(self, int isa, int threads):
        """`isa` is a cap, and 0 threads means the process-wide default."""
        self.kernels = &core.kernels_for(<core.Isa>min(isa, <int>core.best_isa()))
        self.threads = threads

    cdef Call start(self, X, Y=None, weights=None, shift=None):
        cdef Call call = Call.__new__(Call)
        call.context.kernels = self.kernels
        call.context.threads = self.threads or core.steepest_get_num_threads()
        call.context.keep_going = keep_going
        call.context.owner = <void*>call
        if X is not None:
            read_view(&call.X, X)
        if isinstance(Y, View):
            read_view(&call.Y, Y)
            if call.Y.rows != call.X.rows:
                raise ValueError(f"expected {call.X.rows} rows of targets")
        elif Y is not None:
            call.Y.rows = call.X.rows
            add_part(&call.Y, Y)
        call.weights = input_pointer(weights, call.X.rows)
        call.objective = core.Objective(
            &call.X, &call.Y, call.weights, input_pointer(shift, call.X.cols)
        )
        return call


include "small.pxi"
include "leverage.pxi"
include "sparse.pxi"
include "effects.pxi"
include "scores.pxi"
include "grouped.pxi"
include "coordinate.pxi"
include "groups.pxi"
include "windows.pxi"
include "sorting.pxi"
include "algebra.pxi"


cdef class Native(AlgebraPasses):
    def statistics(self, X, weights, bint skip_nan):
        cdef Call call = self.start(X, None, weights)
        out = empty((5, call.X.cols))
        cdef double* to = output_pointer(out, 5 * call.X.cols)
        with nogil:
            core.statistics(call.context, call.X, call.weights, skip_nan, to)
        return out

    def affine(self, X, out, shift=None, divisor=None, factor=None, offset=None):
        cdef Call call = self.start(X)
        cdef Index n = call.X.cols
        cdef core.Part to = as_part(out, call.X.rows, PyBUF_WRITABLE)
        cdef core.Affine map = core.Affine(
            input_pointer(shift, n), input_pointer(divisor, n),
            input_pointer(factor, n), input_pointer(offset, n),
        )
        cdef bint finite
        if to.cols != n:
            raise ValueError(f"expected {n} columns")
        with nogil:
            finite = core.affine(call.context, call.X, map, to)
        return finite

    def predict(self, X, w, b, shift=None):
        cdef Call call = self.start(X, None, None, shift)
        cdef Index m = call.X.rows, k = len(b)
        out = empty((m, k))
        cdef const double* slopes = input_pointer(w, k * call.X.cols)
        cdef const double* intercepts = input_pointer(b, k)
        cdef double* to = output_pointer(out, m * k)
        cdef bint finite
        with nogil:
            finite = core.predict(
                call.context, call.X, slopes, intercepts, k, to, call.objective.shift
            )
        return out, finite

    def rmatvec(self, X, v, shift=None):
        cdef Call call = self.start(X, v, None, shift)
        out = empty(call.X.cols)
        cdef double* to = output_pointer(out, call.X.cols)
        with nogil:
            core.rmatvec(call.context, call.X, call.Y, call.objective.shift, to)
        return out

    def nan_rows(self, X):
        cdef Call call = self.start(X)
        out = numpy.zeros(call.X.rows, bool)
        cdef uint8_t* flags = <uint8_t*>as_part(out, call.X.rows, PyBUF_WRITABLE).data
        with nogil:
            core.scan(call.context, call.X, core.Sought.nan, flags)
        return out

    def all_finite(self, X):
        cdef Call call = self.start(X)
        cdef bint found
        with nogil:
            found = core.scan(call.context, call.X, core.Sought.non_finite, NULL)
        return not found

    def gradient(self, X, y, w, double b, weights=None, shift=None):
        cdef Call call = self.start(X, y, weights, shift)
        cdef Index n = call.X.cols
        out = empty(n + 1)
        cdef const double* at = input_pointer(w, n)
        cdef double* to = output_pointer(out, n + 1)
        cdef double cost
        with nogil:
            cost = core.gradient(call.context, call.objective, at, b, to, to + n)
        return out, cost

    def cost(self, X, y, w, double b, weights=None, shift=None):
        cdef Call call = self.start(X, y, weights, shift)
        cdef const double* at = input_pointer(w, call.X.cols)
        cdef double cost, db
        with nogil:
            cost = core.gradient(call.context, call.objective, at, b, NULL, &db)
        return cost

    def step(self, X, y, w, double b, double rate):
        cdef Call call = self.start(X, y)
        cdef Index n = call.X.cols
        out = empty(n)
        cdef const double* at = input_pointer(w, n)
        cdef double* to = output_pointer(out, n)
        cdef double cost
        cdef bint finite
        with nogil:
            finite = core.step(call.context, call.objective, at, rate, to, &b, &cost)
        return out, b, cost, finite

    def compensated_gradient(self, X, Y, weights, high, low, centre):
        cdef Call call = self.start(X, Y, weights, centre)
        cdef Index n = call.X.cols, k = call.Y.cols
        out = empty((k, n + 2))
        cdef const double* highs = input_pointer(high, k * (n + 1))
        cdef const double* lows = input_pointer(low, k * (n + 1))
        cdef double* to = output_pointer(out, k * (n + 2))
        with nogil:
            core.compensated_gradient(
                call.context, call.X, call.Y, call.weights, highs, lows, call.objective.shift, to
            )
        return out

    def cross_products(self, X, Y, weights):
        cdef Call call = self.start(X, Y, weights)
        cdef Index p = call.X.cols + call.Y.cols
        shift, offset = empty(p), empty(p)
        out, corner = empty((call.X.cols, p)), empty(call.Y.cols)
        cdef double* shifts = output_pointer(shift, p)
        cdef double* offsets = output_pointer(offset, p)
        cdef double* to = output_pointer(out, call.X.cols * p)
        cdef double* squares = output_pointer(corner, call.Y.cols)
        cdef double weight
        with nogil:
            weight = core.cross_products(
                call.context, call.X, call.Y, call.weights, shifts, offsets, to, squares
            )
        return weight, shift, offset, out, corner

    def transformed_cross_products(self, X, Y, weights, shift, offset, order, T):
        cdef Call call = self.start(X, Y, weights)
        cdef Index p = call.X.cols + call.Y.cols
        out = empty((p, p))
        cdef const double* shifts = input_pointer(shift, p)
        cdef const double* offsets = input_pointer(offset, p)
        cdef const Index* columns = index_pointer(order, p)
        cdef const double* triangle = input_pointer(T, p * p)
        cdef double* to = output_pointer(out, p * p)
        with nogil:
            core.transformed_cross_products(
                call.context, call.X, call.Y, call.weights, shifts, offsets, columns, triangle, to
            )
        return out

    def descend(self, X, y, weights, shift, penalty, theta, gradient, rates, grad_tol_sq, costs):
        cdef Call call = self.start(X, y, weights, shift)
        cdef Index size = call.X.cols + 1, taken
        cdef core.Descent descent = as_descent(size, theta, gradient, rates, grad_tol_sq, costs)
        cdef const double* penalties = input_pointer(penalty, size)
        with nogil:
            taken = core.descend(call.context, call.objective, penalties, descent)
        return taken

    def descend_quadratic(
        self, hessian, slope, double cost, double cancellation_tol, d, gradient, rates,
        grad_tol_sq, costs,
    ):
        cdef Call call = self.start(None)
        cdef Index size = len(d), taken
        cdef core.Descent descent = as_descent(size, d, gradient, rates, grad_tol_sq, costs)
        cdef const double* matrix = input_pointer(hessian, size * size)
        cdef const double* slopes = input_pointer(slope, size)
        with nogil:
            taken = core.descend_quadratic(
                call.context, size, matrix, slopes, cost, cancellation_tol, descent
            )
        return taken

    def descend_stochastic(self, X, y, weights, plan, theta):
        cdef Call call = self.start(X, None, weights)
        cdef core.StochasticPlan steps = core.StochasticPlan(
            core.StepRule(plan.l1, plan.l2, plan.max_error, plan.fit_intercept),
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
            taken = core.descend_stochastic(
                call.context, call.X, targets, call.weights, steps, position
            )
        return taken


cdef core.Descent as_descent(
    Index size, position, gradient, rates, double grad_tol_sq, costs
) except *:
    cdef Index steps = len(costs)
    return core.Descent(
        output_pointer(position, size), output_pointer(gradient, size), input_pointer(rates, size),
        grad_tol_sq, output_pointer(costs, steps), steps,
    )
