"""What the rules call: one module a stage, each with a `run` that takes a `Job`."""
