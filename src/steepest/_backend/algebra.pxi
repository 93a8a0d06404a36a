cdef object with_contiguous_lines(matrix):
    """The matrix, or a copy of it unless it is of float64 with contiguous rows or columns."""
    usable = matrix.dtype == numpy.float64 and 8 in matrix.strides and matrix.flags.aligned
    return matrix if usable else numpy.array(matrix, numpy.float64, order="F")


cdef algebra_core.Strided as_strided(matrix, Index rows, Index cols, int flags=0) except *:
    cdef core.Part part = as_part(matrix, rows, flags)
    if part.cols != cols or not rows * cols:
        raise ValueError(f"expected a matrix of {rows} rows and {cols} columns, and not empty")
    return algebra_core.Strided(
        <double*>part.data, rows, cols, part.row_step // 8, part.col_step // 8
    )


cdef class AlgebraPasses(SortingPasses):
    """A base of `Native`. algebra.py says what each method computes."""

    def multiply(self, a, b):
        cdef Index m = len(a), depth = len(b), n = b.shape[1]
        a, b = with_contiguous_lines(a), with_contiguous_lines(b)
        # Packing a matrix costs more than its product with one vector.
        if n == 1:
            return self.multiply_vector(a, b[:, 0])[:, None]
        if m == 1:
            return self.multiply_vector(b.T, a[0])[None]
        cdef Call call = self.start(None)
        out = empty((m, n), order="F")
        cdef algebra_core.Strided left = as_strided(a, m, depth), right = as_strided(b, depth, n)
        cdef algebra_core.Strided to = as_strided(out, m, n)
        with nogil:
            algebra_core.multiply(call.context, left, right, to)
        return out

    cdef object multiply_vector(self, a, v):
        if a.strides[1] == 8:
            slopes = numpy.ascontiguousarray(v)
            return self.predict(View((a,), *a.shape), slopes, numpy.zeros(1))[0][:, 0]
        return self.rmatvec(View((a.T,), *a.T.shape), v)

    def invert_upper(self, U):
        cdef Call call = self.start(None)
        cdef Index n = len(U)
        U, out = with_contiguous_lines(U), empty((n, n), order="F")
        cdef algebra_core.Strided triangle = as_strided(U, n, n), to = as_strided(out, n, n)
        with nogil:
            algebra_core.invert_upper(call.context, triangle, to)
        return out

    def inverse_cholesky(self, A):
        cdef Call call = self.start(None)
        cdef Index n = len(A)
        A = numpy.asfortranarray(with_contiguous_lines(A))
        cdef algebra_core.Strided matrix = as_strided(A, n, n, PyBUF_WRITABLE)
        cdef bint definite
        with nogil:
            definite = algebra_core.inverse_cholesky(call.context, matrix, matrix)
        return A if definite else None

    def banded_cholesky(self, band):
        cdef Call call = self.start(None)
        cdef Index diagonals = len(band), n = band.shape[1]
        band = numpy.asfortranarray(band)
        cdef double* entries = output_pointer(band.T, n * diagonals)
        cdef bint definite
        with nogil:
            definite = algebra_core.banded_cholesky(call.context, entries, n, diagonals)
        return band if definite else None

    def pivoted_cholesky(self, A, double tolerance):
        cdef Call call = self.start(None)
        cdef Index n = len(A), rank
        A, U, order = with_contiguous_lines(A), empty((n, n), order="F"), empty(n, numpy.int64)
        cdef algebra_core.Strided matrix = as_strided(A, n, n), to = as_strided(U, n, n)
        cdef Index* pivots = index_output(order)
        with nogil:
            rank = algebra_core.pivoted_cholesky(call.context, matrix, tolerance, to, pivots)
        return U, order, rank

    def solve_transposed(self, U, B):
        cdef Call call = self.start(None)
        cdef Index n = len(U), k = B.shape[1]
        U, B, out = with_contiguous_lines(U), with_contiguous_lines(B), empty((n, k), order="F")
        cdef algebra_core.Strided triangle = as_strided(U, n, n), given = as_strided(B, n, k)
        cdef algebra_core.Strided to = as_strided(out, n, k)
        with nogil:
            algebra_core.solve_transposed(call.context, triangle, given, to)
        return out

    def reduce_rows(self, rows, Index n):
        return self.reduce_in_place(numpy.array(rows, numpy.float64), n, 0)

    def fold_rows(self, R, rows):
        return self.reduce_in_place(numpy.vstack([R, rows], dtype=float), len(R), len(R))

    cdef object reduce_in_place(self, A, Index n, Index triangle):
        cdef Call call = self.start(None)
        cdef algebra_core.Strided matrix = as_strided(A, len(A), max(n, A.shape[1]))
        with nogil:
            algebra_core.reduce_to_triangle(call.context, matrix, n, triangle)
        return A[:n].copy(), A[n:, n:]

    def pivoted_qr(self, A, B):
        cdef Call call = self.start(None)
        cdef Index m = len(A), n = A.shape[1], size = min(m, n)
        both, order = numpy.hstack([A] if B is None else [A, B], dtype=float), empty(n, numpy.int64)
        cdef algebra_core.Strided matrix = as_strided(both, m, both.shape[1])
        cdef algebra_core.Strided basis = algebra_core.Strided(NULL, 0, 0, 0, 0)
        cdef Index* pivots = index_output(order)
        if B is None:
            Q = empty((m, size), order="F")
            basis = as_strided(Q, m, size)
        with nogil:
            algebra_core.pivoted_qr(call.context, matrix, n, pivots, basis)
        return both[:size, :n], Q.T if B is None else both[:size, n:], order

    def bidiagonalize(self, A, B):
        cdef Call call = self.start(None)
        cdef Index n = A.shape[1]
        both, V = numpy.hstack([A, B], dtype=float), empty((n, n))
        cdef algebra_core.Strided matrix = as_strided(both, max(len(A), n), both.shape[1])
        cdef algebra_core.Strided right = as_strided(V, n, n)
        with nogil:
            algebra_core.bidiagonalize(call.context, matrix, n, right)
        reduced = both[:n, :n]
        return reduced.diagonal(), reduced.diagonal(1), both[:n, n:], V
