"""Foretells a run's disk and time, from trials of its real jobs on samples of the corpus."""
