"""What the Snakefile calls (`driver`, `planning`), and what its rules run (`job_main`, `stages`).

It may import any package but `cli` and `library`.
"""
