"""Manifests to JobSpec, one file per Kubernetes kind."""
