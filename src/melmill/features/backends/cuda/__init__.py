"""CUDA kernels, each launched by the Python module of the same name."""
