"""An MPI launcher and pod bootstrap agent for Kubernetes."""
