"""The course's other spellings of linear regression, on the same solvers as the lab functions."""

from steepest.course import lab_utils_multi, octave, univariate

__all__ = ["lab_utils_multi", "octave", "univariate"]
