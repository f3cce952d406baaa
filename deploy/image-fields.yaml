# Written by scripts/generate from mpibootstrap/client/deployment.py.
images:
- kind: Deployment
  path: spec/template/spec/containers[]/env[]/value
