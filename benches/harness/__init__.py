"""The benchmark harness. Only the modules under `jobs` need more than the standard library."""
