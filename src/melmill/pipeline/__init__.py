"""From a listing to features in host memory: load, upload, compute, download."""
