"""A job as plain values, and the objects it needs. No I/O."""
