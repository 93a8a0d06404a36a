# See csrc/drivers/algebra.hpp.
from libc.stdint cimport int64_t as Index
from libcpp cimport bool

from steepest._backend.passes cimport Context


cdef extern from "drivers/algebra.hpp" namespace "steepest" nogil:
    struct Strided:
        double* data
        Index rows, cols, down, across

    void multiply(Context&, Strided a, Strided b, Strided out) except +
    void invert_upper(Context&, Strided U, Strided out) except +
    bool inverse_cholesky(Context&, Strided A, Strided out) except +
    Index pivoted_cholesky(
        Context&, Strided A, double tolerance, Strided out, Index* order
    ) except +
    void solve_transposed(Context&, Strided U, Strided B, Strided out) except +
    void reduce_to_triangle(Context&, Strided A, Index n, Index triangle) except +
    void pivoted_qr(Context&, Strided A, Index n, Index* order, Strided Q) except +
    void bidiagonalize(Context&, Strided A, Index n, Strided V) except +
    bool banded_cholesky(Context&, double* band, Index n, Index diagonals) except +
