version: 1
defaultPartition: cpu
partitions:
  cpu:
    image: localhost/hpc:dev
    memoryPerCpu: 2Gi
    node: {cpus: 62, memory: 240Gi}
  gpu:
    image: localhost/pytorch:dev
    node: {cpus: 94, memory: 900Gi, gpus: 8}
    gpuTypes:
      a100:
        nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
      1g.10gb:
        resource: nvidia.com/mig-1g.10gb
    labels: {kueue.x-k8s.io/queue-name: gpu}
    template:
      spec:
        tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  debug:
    image: localhost/hpc:dev
    template:
      spec:
        containers:
        - resources: {requests: {cpu: 10m}}
