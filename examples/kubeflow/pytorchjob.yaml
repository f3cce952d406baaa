# Every replica has the same mpirun. It runs once, as one world across both pods.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
          - name: pytorch
            image: localhost/pytorch:dev
            command: [mpirun, -n, "2", python3, /examples/ddp.py, --backend, mpi, --steps, "10"]
    Worker:
      replicas: 1
      template: *pod
