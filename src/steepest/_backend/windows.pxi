cdef windows_core.Windows as_windows(windows, Index m) except *:
    cdef Index groups = len(windows.bounds) - 1
    return windows_core.Windows(
        index_pointer(windows.bounds, groups + 1), groups, windows.reach,
        windows.half_life or 0, index_pointer(windows.places, m),
        <uint8_t*>as_part(windows.pending, m, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE).data,
    )


cdef class WindowsPasses(GroupsPasses):
    """A base of `Native`. windows.py says what each method computes."""

    def fit_windows(self, X, Y, weights, windows, system, fits):
        cdef Call call = self.start(X, Y, weights)
        cdef Index m = call.X.rows, n = call.X.cols, k = call.Y.cols, g = len(fits.rows)
        if n + k > windows_core.most_window_columns:
            return False
        cdef windows_core.Windows cut = as_windows(windows, m)

        cdef windows_core.WindowSystem shared
        noise = numpy.full(n, X.noise())
        shared.features, shared.targets = n, k
        shared.options.ridge = shared.options.tol = 0
        shared.options.intercept, shared.options.trusts_zeros = system.intercept, True
        shared.options.noise = input_pointer(noise, n)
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
            shared.leverage_rounding, shared.same_data, shared.estimable,
        ) = system.limits

        cdef Index size = g * k * (n + 1)
        cdef windows_core.WindowFits out = windows_core.WindowFits(
            index_pointer(fits.rows, g), output_pointer(fits.theta, size),
            output_pointer(fits.r2, g * k), output_pointer(fits.residual_norm, g * k),
            <Index*>address(fits.rank, g, True, PyBUF_WRITABLE), output_pointer(fits.stderr, size),
            output_pointer(fits.own_theta, size), output_pointer(fits.weight, g),
            output_pointer(fits.mean, g * (n + k)), output_pointer(fits.norms, g * (n + k)),
            output_pointer(fits.roots, g * n * n),
        )
        with nogil:
            windows_core.fit_windows(call.context, call.X, call.Y, call.weights, cut, shared, out)
        return True

    def whiten_windows(self, X, Y, weights, windows, fits):
        cdef Call call = self.start(X, Y, weights)
        cdef Index n = call.X.cols, g = len(fits.rank), means = fits.mean.shape[1]
        if n + call.Y.cols > windows_core.most_window_columns:
            return False
        cdef windows_core.Windows cut = as_windows(windows, call.X.rows)
        cdef windows_core.WindowMoments out = windows_core.WindowMoments(
            n, means, fits.intercept, fits.rounding, index_pointer(fits.rank, g),
            input_pointer(fits.roots, g * n * n), input_pointer(fits.mean, g * means),
            input_pointer(fits.weight, g), input_pointer(fits.weight_unit, g),
            output_pointer(fits.moments, g * (n + 1) * (n + 1)),
            output_pointer(fits.errors, g * (n + 1)),
        )
        with nogil:
            windows_core.whiten_windows(call.context, call.X, call.Y, call.weights, cut, out)
        return True
