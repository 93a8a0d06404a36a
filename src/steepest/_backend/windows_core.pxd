# See csrc/drivers/windows.hpp.
from libc.stdint cimport int64_t as Index, uint8_t

from steepest._backend.passes cimport Context, View
from steepest._backend.small_core cimport SmallOptions


cdef extern from "drivers/windows.hpp" namespace "steepest" nogil:
    const Index most_window_columns

    struct Windows:
        const Index* bounds
        Index groups, reach
        double half_life
        const Index* places
        uint8_t* pending

    struct WindowSystem:
        Index features, targets
        SmallOptions options
        const double* penalty
        const double* to_user
        const double* may_be_constant
        double precise_vif, rounding, error, least_residual
        double leverage_rounding, same_data, estimable

    struct WindowFits:
        const Index* rows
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
        double* errors

    void whiten_windows(
        Context&, const View& X, const View& Y, const double* weights, const Windows&,
        const WindowMoments&,
    ) except +

    void fit_windows(
        Context&, const View& X, const View& Y, const double* weights, const Windows&,
        const WindowSystem&, const WindowFits&,
    ) except +
