"""The body of scripts/bench."""
