"""What `melmill` exports: the workflow's arithmetic and outputs, for training and inference.

It may import `store` and what that may. Users' pickles name its modules, so they never move.
"""
