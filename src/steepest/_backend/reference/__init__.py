"""The passes in numpy. Their docstrings are the specification, which the native ones meet too.

X is an (m, n) `View` with at least one row. y is (m,), and Y is (m,) or (m, k), of any readable
type and layout. Every other array is contiguous float64. Weights of None are ones.
No pass raises or warns on NaN or infinity: they show in its result, even from a row of weight
zero. Finite numbers in such a row count for nothing, however large they or their terms are.
"""
