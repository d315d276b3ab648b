"""The arithmetic: what each type of features is, and `frontend`, which has a backend compute it.

It may import `audio`, `options` and `base`.
"""
