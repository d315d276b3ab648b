"""What `melmill` exports: the workflow's arithmetic and outputs, for training and inference."""
