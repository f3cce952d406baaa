# One MPI world with no controller. First: mpibootstrap keygen hello-keys | kubectl apply -f -
apiVersion: v1
kind: Service
metadata: {name: hello}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: hello}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hello}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 0
  template:
    spec:
      subdomain: hello
      restartPolicy: Never
      containers:
      - name: main
        image: localhost/wrapper:dev  # its ENTRYPOINT is [mpibootstrap, agent, --]
        args: [mpirun, python3, /examples/hello.py]
        env:
        - {name: MPIBOOTSTRAP_NUM_NODES, value: "3"}
        volumeMounts:
        - {name: keys, mountPath: /etc/mpibootstrap/keys}
      volumes:
      - name: keys
        secret: {secretName: hello-keys}
