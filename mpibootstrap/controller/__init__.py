"""Observe a job, plan (pure), apply, then write status at most once."""
