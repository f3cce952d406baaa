# Written by scripts/generate from mpibootstrap/client/deployment.py.
apiVersion: v1
kind: Namespace
metadata:
  name: mpibootstrap-system
