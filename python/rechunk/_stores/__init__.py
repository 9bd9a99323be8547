"""Python's stores: which of them the library reaches by itself, and how the others are called back."""
