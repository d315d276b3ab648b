"""The files of an output, and nothing of how their content is computed."""
