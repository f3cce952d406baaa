# A small launcher that runs no ranks, restarts after a failure, and clean-up an hour after the end.
apiVersion: mpibootstrap.dev/v1alpha1
kind: ParallelJob
metadata:
  name: separate
spec:
  numNodes: 2
  strictPlacement: true
  runPolicy:
    backoffLimit: 2
    activeDeadlineSeconds: 600
    ttlSecondsAfterFinished: 3600
  launcher:
    template:
      spec:
        containers:
        - name: main
          image: localhost/openmpi4:dev
          command: [mpirun, python3, /examples/hello.py]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
  template:
    spec:
      containers:
      - name: main
        image: localhost/openmpi4:dev
        resources:
          requests: {cpu: 100m, memory: 256Mi}
