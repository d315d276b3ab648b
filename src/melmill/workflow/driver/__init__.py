"""What runs inside Snakemake itself: the Snakefile's view of a run."""
