"""The same arithmetic four times.

`cuda` has the kernels. `torch` runs anywhere, and on the CPU hands its inner loops to `numba`.
`reference` is slow, obvious float64, which the others are held to.
"""
