"""From rechunker's arguments to those of a `Job`."""
