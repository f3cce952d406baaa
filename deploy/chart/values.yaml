# Written by scripts/generate from mpibootstrap/client/install/deployment.py.

# Required: the mpibootstrap image, where the nodes can pull it.
image: ""

# The image that jobs get the agent from, if not the same.
agentImage: ""

# For both images.
pullPolicy: "IfNotPresent"

# Names of Secrets, in the controller's namespace and in each job's.
pullSecrets: []

# Serve only this namespace, with rights only there.
watchNamespace: ""

# For jobs that do not say. null: ParallelJobs are isolated, and Kubeflow's kinds are not.
isolate: null

# Jobs with no queue wait for an older one that cannot be placed whole.
takeTurns: true

# volcano, or the name of a scheduler that runs scheduler-plugins' coscheduling.
gangScheduler: ""

# A limit on requests a second. 0 keeps the controller's own.
qps: 0

# Controller pods, of which one leads.
replicas: 2

# Which of Kubeflow's MPIJobs to serve: marked (by managedBy) or all. Their CRD must exist.
mpijobs: "off"

# Which of Kubeflow's PyTorchJobs to serve: marked (by managedBy) or all. Their CRD must exist.
pytorchjobs: "off"

# The controller's requests and limits.
resources: {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}}

# For the controller's pods.
tolerations: []

# For the controller's pods.
priorityClassName: ""

# Have the Prometheus Operator scrape the controller.
serviceMonitor: false

# A PrometheusRule for a lost controller and for stuck jobs.
alertRules: false

# On those two, for your Prometheus to select them by.
monitoringLabels: {}

# A ClusterRole to read nodes, priority classes and Kueue's flavors. Jobs under Kueue need it.
readCluster: true

# The CRD and the user roles. false where another installation has made them.
clusterResources: true
