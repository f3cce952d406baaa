# Four pods, two ranks in each. Node 0 is also the launcher.
apiVersion: mpibootstrap.dev/v1alpha1
kind: ParallelJob
metadata:
  name: hello
spec:
  numNodes: 4
  numProcPerNode: 2
  template:
    spec:
      containers:
      - name: main
        image: localhost/openmpi4:dev
        command: [mpirun, python3, /examples/hello.py]
