"""The Python API, on a cluster or on the embedded default."""
