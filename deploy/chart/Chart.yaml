# Written by scripts/generate from mpibootstrap/client/install/deployment.py.
apiVersion: v2
name: mpibootstrap
description: An MPI launcher and pod bootstrap agent for Kubernetes
version: '0.2.0'
appVersion: '0.2.0'
