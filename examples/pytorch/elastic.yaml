apiVersion: mpibootstrap.dev/v1alpha1
kind: ParallelJob
metadata:
  name: elastic
spec:
  launch: Torchrun
  numNodes: 2
  elastic: {minNodes: 2, maxNodes: 3}
  template:
    spec:
      terminationGracePeriodSeconds: 5
      containers:
      - name: main
        image: localhost/pytorch:dev
        command: [python3, /examples/ddp.py, --steps, "20", --checkpoint, /tmp/state]
        # Waits at this step, so that there is time to scale it, until rank 0's pod has /tmp/release.
        args: [--hold-at, "10"]
