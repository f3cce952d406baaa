apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: hello
spec:
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
          - name: launcher
            image: localhost/openmpi5:dev
            command: [mpirun, -n, "4", python3, /examples/hello.py]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - name: worker
            image: localhost/openmpi5:dev
