"""Requests, watches, the work queue and the lease. The only importer of the kubernetes package."""
