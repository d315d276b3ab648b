"""What the host reads of a FLAC file before melmill's own decoders take it."""
