"""The CPU's inner loops, which Numba compiles. Import them only when needed: that takes a while.

No arithmetic is fused or reordered, so a result has the same bits on any processor.
"""
