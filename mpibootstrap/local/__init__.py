"""The embedded default: the same agent, on hosts made on this machine."""
