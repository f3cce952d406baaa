# A login pod, in a namespace that has a workspace. Change the image to yours, here and in the site file.
apiVersion: v1
kind: ServiceAccount
metadata: {name: submitter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: submitter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: submitter}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: mpibootstrap-site}
data:
  site.yaml: |
    version: 1
    partitions:
      main: {image: localhost/login:dev}
      # Its jobs can submit jobs.
      chain:
        image: localhost/login:dev
        template: {spec: {serviceAccountName: submitter}}
---
apiVersion: v1
kind: Pod
metadata: {name: login}
spec:
  serviceAccountName: submitter
  # Kubernetes then reaps the processes that your programs leave behind.
  shareProcessNamespace: true
  containers:
    - name: login
      image: localhost/login:dev
      command: [sleep, infinity]
      workingDir: /shared
      env: [{name: HOME, value: /shared}]
      volumeMounts: [{name: workspace, mountPath: /shared, subPath: login}]
  volumes:
    - name: workspace
      persistentVolumeClaim: {claimName: mpibootstrap-workspace}
