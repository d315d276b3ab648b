"""Takes a batch from bytes to features in host memory: load, upload, compute, download.

It may import `store` and what that may.
"""
