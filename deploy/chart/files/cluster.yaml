# Written by scripts/generate from mpibootstrap/client/install/deployment.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: paralleljobs.mpibootstrap.dev
  labels:
    app.kubernetes.io/name: mpibootstrap
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: mpibootstrap.dev
  scope: Namespaced
  names:
    kind: ParallelJob
    listKind: ParallelJobList
    plural: paralleljobs
    singular: paralleljob
    shortNames:
    - pjob
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.numNodes
        statusReplicasPath: .status.nodes
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Ready
      type: string
      jsonPath: .status.ready
    - name: Restarts
      type: integer
      jsonPath: .status.restarts
    - name: Exit
      type: integer
      jsonPath: .status.exitCode
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Files
      type: string
      jsonPath: .status.store
    - name: Expires
      type: string
      jsonPath: .status.expiryTime
    - name: Message
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        type: object
        description: One MPI world across pods.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The job to run.
            properties:
              numNodes:
                type: integer
                description: Pods that run ranks.
                minimum: 1
                maximum: 10000
              numProcPerNode:
                description: 'Slots on each node: a number, cpu (the container''s CPU request or limit), gpu (its accelerators) or auto (accelerators if it has any, else CPUs).'
                x-kubernetes-int-or-string: true
                default: 1
                x-kubernetes-validations:
                - rule: 'type(self) == int ? self >= 1 && self <= 4096 : self in [''auto'', ''cpu'', ''gpu'']'
                  message: must be a whole number from 1 to 4096, or auto, cpu or gpu
              template:
                type: object
                description: The nodes' pod template. Its first container is the job's.
                properties:
                  metadata:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    properties:
                      containers:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              maxLength: 63
                              x-kubernetes-validations:
                              - rule: self != 'mpibootstrap'
                                message: the name mpibootstrap is taken by the agent's init container
                            image:
                              type: string
                              minLength: 1
                            command:
                              type: array
                              items:
                                type: string
                            args:
                              type: array
                              items:
                                type: string
                            workingDir:
                              type: string
                            env:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                            resources:
                              type: object
                              properties:
                                limits:
                                  type: object
                                  properties:
                                    cpu:
                                      x-kubernetes-preserve-unknown-fields: true
                                    memory:
                                      x-kubernetes-preserve-unknown-fields: true
                                    ephemeral-storage:
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                requests:
                                  type: object
                                  properties:
                                    cpu:
                                      x-kubernetes-preserve-unknown-fields: true
                                    memory:
                                      x-kubernetes-preserve-unknown-fields: true
                                    ephemeral-storage:
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            volumeMounts:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  mountPath:
                                    type: string
                                x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                                - mountPath
                            terminationMessagePath:
                              type: string
                          x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          - image
                        minItems: 1
                        maxItems: 256
                      initContainers:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              maxLength: 63
                              x-kubernetes-validations:
                              - rule: self != 'mpibootstrap'
                                message: the name mpibootstrap is taken by the agent's init container
                            image:
                              type: string
                              minLength: 1
                            command:
                              type: array
                              items:
                                type: string
                            args:
                              type: array
                              items:
                                type: string
                            workingDir:
                              type: string
                            env:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                            resources:
                              type: object
                              properties:
                                limits:
                                  type: object
                                  properties:
                                    cpu:
                                      x-kubernetes-preserve-unknown-fields: true
                                    memory:
                                      x-kubernetes-preserve-unknown-fields: true
                                    ephemeral-storage:
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                requests:
                                  type: object
                                  properties:
                                    cpu:
                                      x-kubernetes-preserve-unknown-fields: true
                                    memory:
                                      x-kubernetes-preserve-unknown-fields: true
                                    ephemeral-storage:
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            volumeMounts:
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  mountPath:
                                    type: string
                                x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                                - mountPath
                            terminationMessagePath:
                              type: string
                          x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          - image
                        maxItems: 256
                      volumes:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              maxLength: 63
                              x-kubernetes-validations:
                              - rule: '!self.startsWith(''mpibootstrap-'')'
                                message: names that start with mpibootstrap- are taken by the agent's volumes
                          x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                        maxItems: 1024
                      imagePullSecrets:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                          x-kubernetes-preserve-unknown-fields: true
                      dnsConfig:
                        type: object
                        properties:
                          searches:
                            type: array
                            items:
                              type: string
                        x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        type: object
                        additionalProperties:
                          type: string
                      resources:
                        type: object
                        properties:
                          limits:
                            type: object
                            properties:
                              cpu:
                                x-kubernetes-preserve-unknown-fields: true
                              memory:
                                x-kubernetes-preserve-unknown-fields: true
                              ephemeral-storage:
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          requests:
                            type: object
                            properties:
                              cpu:
                                x-kubernetes-preserve-unknown-fields: true
                              memory:
                                x-kubernetes-preserve-unknown-fields: true
                              ephemeral-storage:
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      hostNetwork:
                        type: boolean
                      hostIPC:
                        type: boolean
                      hostPID:
                        type: boolean
                      shareProcessNamespace:
                        type: boolean
                      terminationGracePeriodSeconds:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                    required:
                    - containers
                required:
                - spec
              launch:
                type: string
                description: 'Command: the command runs once, on the launcher. MPI: it is each rank, under mpirun. Torchrun: it is each rank, under torchrun. EveryNode: it runs once in every pod.'
                enum:
                - Command
                - MPI
                - Torchrun
                - EveryNode
                default: Command
              setup:
                type: string
                description: A shell line that every pod runs first.
                maxLength: 16384
              backend:
                type: string
                description: Reaches the program as MPIBOOTSTRAP_BACKEND, such as nccl, gloo, mpi or mpi4py.
                maxLength: 63
              masterPort:
                type: integer
                description: MASTER_PORT, and torchrun's rendezvous port.
                minimum: 1
                maximum: 65535
                default: 29500
              elastic:
                type: object
                description: Lets numNodes change while the job runs, and a lost worker be replaced alone.
                properties:
                  minNodes:
                    type: integer
                    description: The job starts, and goes on, with this many nodes.
                    minimum: 1
                    maximum: 10000
                  maxNodes:
                    type: integer
                    description: The most that numNodes may be scaled to.
                    minimum: 1
                    maximum: 10000
                  maxRestarts:
                    type: integer
                    description: How often torchrun restarts the ranks after one fails or a node is lost.
                    minimum: 0
                    maximum: 2147483647
                    default: 10
                required:
                - minNodes
                - maxNodes
              launcher:
                type: object
                description: A separate pod that runs the command and no ranks. Without it, node 0 is the launcher.
                properties:
                  template:
                    type: object
                    description: The launcher's pod template.
                    properties:
                      metadata:
                        type: object
                        properties:
                          labels:
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            type: object
                            additionalProperties:
                              type: string
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        type: object
                        properties:
                          containers:
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  type: string
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  maxLength: 63
                                  x-kubernetes-validations:
                                  - rule: self != 'mpibootstrap'
                                    message: the name mpibootstrap is taken by the agent's init container
                                image:
                                  type: string
                                  minLength: 1
                                command:
                                  type: array
                                  items:
                                    type: string
                                args:
                                  type: array
                                  items:
                                    type: string
                                workingDir:
                                  type: string
                                env:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                    required:
                                    - name
                                resources:
                                  type: object
                                  properties:
                                    limits:
                                      type: object
                                      properties:
                                        cpu:
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          x-kubernetes-preserve-unknown-fields: true
                                        ephemeral-storage:
                                          x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    requests:
                                      type: object
                                      properties:
                                        cpu:
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          x-kubernetes-preserve-unknown-fields: true
                                        ephemeral-storage:
                                          x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                volumeMounts:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      mountPath:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                    required:
                                    - name
                                    - mountPath
                                terminationMessagePath:
                                  type: string
                              x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              - image
                            minItems: 1
                            maxItems: 256
                          initContainers:
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  type: string
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  maxLength: 63
                                  x-kubernetes-validations:
                                  - rule: self != 'mpibootstrap'
                                    message: the name mpibootstrap is taken by the agent's init container
                                image:
                                  type: string
                                  minLength: 1
                                command:
                                  type: array
                                  items:
                                    type: string
                                args:
                                  type: array
                                  items:
                                    type: string
                                workingDir:
                                  type: string
                                env:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                    required:
                                    - name
                                resources:
                                  type: object
                                  properties:
                                    limits:
                                      type: object
                                      properties:
                                        cpu:
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          x-kubernetes-preserve-unknown-fields: true
                                        ephemeral-storage:
                                          x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    requests:
                                      type: object
                                      properties:
                                        cpu:
                                          x-kubernetes-preserve-unknown-fields: true
                                        memory:
                                          x-kubernetes-preserve-unknown-fields: true
                                        ephemeral-storage:
                                          x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                volumeMounts:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      mountPath:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                    required:
                                    - name
                                    - mountPath
                                terminationMessagePath:
                                  type: string
                              x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              - image
                            maxItems: 256
                          volumes:
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  type: string
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  maxLength: 63
                                  x-kubernetes-validations:
                                  - rule: '!self.startsWith(''mpibootstrap-'')'
                                    message: names that start with mpibootstrap- are taken by the agent's volumes
                              x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                            maxItems: 1024
                          imagePullSecrets:
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  type: string
                              x-kubernetes-preserve-unknown-fields: true
                          dnsConfig:
                            type: object
                            properties:
                              searches:
                                type: array
                                items:
                                  type: string
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            type: object
                            additionalProperties:
                              type: string
                          resources:
                            type: object
                            properties:
                              limits:
                                type: object
                                properties:
                                  cpu:
                                    x-kubernetes-preserve-unknown-fields: true
                                  memory:
                                    x-kubernetes-preserve-unknown-fields: true
                                  ephemeral-storage:
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              requests:
                                type: object
                                properties:
                                  cpu:
                                    x-kubernetes-preserve-unknown-fields: true
                                  memory:
                                    x-kubernetes-preserve-unknown-fields: true
                                  ephemeral-storage:
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          hostNetwork:
                            type: boolean
                          hostIPC:
                            type: boolean
                          hostPID:
                            type: boolean
                          shareProcessNamespace:
                            type: boolean
                          terminationGracePeriodSeconds:
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                        x-kubernetes-preserve-unknown-fields: true
                        required:
                        - containers
                    required:
                    - spec
                required:
                - template
              ssh:
                type: object
                description: How pods log in to each other.
                properties:
                  hostKeyChecking:
                    type: string
                    description: 'Pinned: every peer must show the job''s host key. Disabled: no host checking.'
                    enum:
                    - Pinned
                    - Disabled
                    default: Pinned
                  port:
                    type: integer
                    description: Where each pod's sshd listens. hostNetwork pods take the first free port from here up.
                    minimum: 1
                    maximum: 65535
                    default: 2222
                default: {}
              agent:
                type: object
                description: How the agent gets into the pods.
                properties:
                  source:
                    type: string
                    description: 'Inject: an image volume or an init container brings it. Image: your image holds it.'
                    enum:
                    - Inject
                    - Image
                    default: Inject
                default: {}
              strictPlacement:
                type: boolean
                description: Fail, rather than warn, if the job ends with pods that ran nothing.
                default: false
              isolate:
                type: boolean
                description: Admit only the job's own pods, but for the ports that the template declares. True unless the controller is installed with --no-isolate.
              files:
                type: object
                description: A folder that is uploaded, and whose changes can be fetched. Pods wait for the upload.
                properties:
                  path:
                    type: string
                    description: Where the pods have it. It is the working folder unless the container names one.
                    maxLength: 1024
                    x-kubernetes-validations:
                    - rule: self.matches('^/[^/:][^:]*$')
                      message: must be an absolute path below /, with no colon
                  workspace:
                    type: string
                    description: The claim on which all pods share it. With none, each pod has a copy.
                    maxLength: 253
                  user:
                    type: string
                    description: The user's folder on the workspace. The client sets it.
                    maxLength: 253
                  folder:
                    type: string
                    description: The job's folder below the user's. The client sets it.
                    maxLength: 4096
                  uploadBytes:
                    type: integer
                    description: The upload's size. The client sets it.
                    minimum: 0
                    maximum: 1000000000000000
                  claimName:
                    type: string
                    description: A PersistentVolumeClaim for the store of the copies. With none, it gets one if it can.
                    maxLength: 253
                  keepSeconds:
                    type: integer
                    description: The store is removed this long after the job ends.
                    minimum: 0
                    maximum: 2147483647
                    default: 604800
                  uploadTimeoutSeconds:
                    type: integer
                    description: The job fails if the upload is not complete in this time.
                    minimum: 1
                    maximum: 2147483647
                    default: 14400
                  resources:
                    type: object
                    description: The size of the pod that moves the files. The smallest that is admitted, unless set.
                    properties:
                      requests:
                        type: object
                        properties:
                          cpu:
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            x-kubernetes-preserve-unknown-fields: true
                          ephemeral-storage:
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                      limits:
                        type: object
                        properties:
                          cpu:
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            x-kubernetes-preserve-unknown-fields: true
                          ephemeral-storage:
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                required:
                - path
              array:
                type: object
                description: Runs the job once for each index, as a job NAME-INDEX with the variable MPIBOOTSTRAP_ARRAY_INDEX.
                properties:
                  indexes:
                    type: string
                    description: Such as 0-9, 1,3,5 or 0-99:4. At most 10,000 of them.
                    minLength: 1
                    maxLength: 16384
                  parallelism:
                    type: integer
                    description: The most tasks at a time. It can change while the array runs.
                    minimum: 1
                    maximum: 2147483647
                required:
                - indexes
              startAfter:
                type: object
                description: Holds the first attempt back. The job has no pods and no place in a queue meanwhile.
                properties:
                  jobs:
                    type: array
                    description: The jobs to wait for.
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          description: A ParallelJob of this namespace.
                          minLength: 1
                          maxLength: 63
                        state:
                          type: string
                          description: 'What it must reach. Corresponding: each task of this array waits for the success of that array''s task with the same index.'
                          enum:
                          - Succeeded
                          - Failed
                          - Finished
                          - Started
                          - Corresponding
                          default: Succeeded
                        task:
                          type: integer
                          description: Of an array, only the task with this index.
                          minimum: 0
                          maximum: 4000000
                        uid:
                          type: string
                          description: Only this job of that name counts. The client sets it.
                          maxLength: 63
                      required:
                      - name
                    maxItems: 1000
                  anyOf:
                    type: boolean
                    description: One of them is enough.
                    default: false
                  ifNever:
                    type: string
                    description: When they can no longer be met, the job fails or stays Pending.
                    enum:
                    - Fail
                    - Wait
                    default: Fail
                  time:
                    type: string
                    description: The earliest start, in UTC, such as 2027-01-31T16:00:00Z.
                    maxLength: 40
              runPolicy:
                type: object
                description: Restarts, deadlines, clean-up and queueing.
                properties:
                  backoffLimit:
                    type: integer
                    description: How often the whole group restarts after a failure.
                    minimum: 0
                    maximum: 2147483647
                    default: 0
                  disruptionLimit:
                    type: integer
                    description: How often it restarts after eviction, preemption, pod deletion or node loss. These do not use up backoffLimit. An eviction by Kueue counts only if this is 0.
                    minimum: 0
                    maximum: 2147483647
                    default: 10
                  restartMode:
                    type: string
                    description: 'NewPods: each attempt has pods of its own. InPlace: it runs in those of the last, and only lost ones are replaced.'
                    enum:
                    - NewPods
                    - InPlace
                    default: NewPods
                  failOnExitCodes:
                    type: array
                    description: Exit codes that fail the job at once, with no restart.
                    items:
                      type: integer
                      minimum: 1
                      maximum: 255
                    maxItems: 255
                  activeDeadlineSeconds:
                    type: integer
                    description: The job fails once it has been active for this long.
                    minimum: 1
                    maximum: 2147483647
                  timeLimitSeconds:
                    type: integer
                    description: The job fails once an attempt's command has run for this long, as under Slurm's --time.
                    minimum: 1
                    maximum: 2147483647
                  stallTimeoutSeconds:
                    type: integer
                    description: An attempt fails once it has written no output and used no file for this long.
                    minimum: 1
                    maximum: 2147483647
                  startupTimeoutSeconds:
                    type: integer
                    description: How long scheduled pods may take to start and reach each other. Time in a queue does not count.
                    minimum: 1
                    maximum: 2147483647
                    default: 900
                  ttlSecondsAfterFinished:
                    type: integer
                    description: The job is deleted this long after it ends.
                    minimum: 0
                    maximum: 2147483647
                  cleanPodPolicy:
                    type: string
                    description: Which pods are deleted when the job ends. With None, they are stopped and kept for their logs.
                    enum:
                    - None
                    - Running
                    - All
                    default: None
                  suspend:
                    type: boolean
                    description: Frees every pod. Resuming starts a new attempt.
                    default: false
                  schedulingPolicy:
                    type: object
                    description: Queueing. minAvailable and minResources need a controller installed with a gang scheduler.
                    properties:
                      minAvailable:
                        type: integer
                        description: Pods that must fit before any starts. All of them unless set.
                        minimum: 1
                        maximum: 10001
                      minResources:
                        type: object
                        properties:
                          cpu:
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            x-kubernetes-preserve-unknown-fields: true
                          ephemeral-storage:
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                        description: What must be free before any pod starts. The pods' requests unless set.
                      queue:
                        type: string
                        description: Kueue's LocalQueue or, under Volcano, its queue.
                        maxLength: 253
                      priorityClass:
                        type: string
                        description: The job's priority in that queue.
                        maxLength: 253
                      scheduleTimeoutSeconds:
                        type: integer
                        description: The job fails if its pods are not all scheduled in this time.
                        minimum: 1
                        maximum: 2147483647
                default: {}
              kubeflow:
                type: object
                description: Keeps the pod names, labels and variables of a Kubeflow kind. mpibootstrap convert writes it.
                properties:
                  kind:
                    type: string
                    description: Whose conventions.
                    enum:
                    - MPIJob
                    - PyTorchJob
                  legacy:
                    type: boolean
                    description: 'MPIJob: as v1 and v1alpha2, whose workers start no sshd.'
                  sshAuthMountPath:
                    type: string
                    description: 'MPIJob: the job''s client key is also mounted here.'
                  mpiImplementation:
                    type: string
                    description: 'MPIJob: the hostfile''s form where no MPI is found.'
                    enum:
                    - OpenMPI
                    - Intel
                    - MPICH
                  runLauncherAsWorker:
                    type: boolean
                    description: 'MPIJob: the launcher runs ranks too.'
                  waitForWorkersReady:
                    type: boolean
                    description: 'MPIJob: the command also waits for the workers'' probes.'
                  elastic:
                    type: boolean
                    description: 'MPIJob: a lost worker is replaced alone, as for Horovod.'
                  master:
                    type: object
                    description: 'PyTorchJob: node 0 is the Master.'
                    properties:
                      restartPolicy:
                        type: string
                        description: As restartPolicy, for the Master.
                        enum:
                        - OnFailure
                        - Never
                        - Always
                        - ExitCode
                        default: OnFailure
                      template:
                        type: object
                        description: The Master's pod template, where it differs from the Workers'.
                        properties:
                          metadata:
                            type: object
                            properties:
                              labels:
                                type: object
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            type: object
                            properties:
                              containers:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      maxLength: 63
                                      x-kubernetes-validations:
                                      - rule: self != 'mpibootstrap'
                                        message: the name mpibootstrap is taken by the agent's init container
                                    image:
                                      type: string
                                      minLength: 1
                                    command:
                                      type: array
                                      items:
                                        type: string
                                    args:
                                      type: array
                                      items:
                                        type: string
                                    workingDir:
                                      type: string
                                    env:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                    resources:
                                      type: object
                                      properties:
                                        limits:
                                          type: object
                                          properties:
                                            cpu:
                                              x-kubernetes-preserve-unknown-fields: true
                                            memory:
                                              x-kubernetes-preserve-unknown-fields: true
                                            ephemeral-storage:
                                              x-kubernetes-preserve-unknown-fields: true
                                          x-kubernetes-preserve-unknown-fields: true
                                        requests:
                                          type: object
                                          properties:
                                            cpu:
                                              x-kubernetes-preserve-unknown-fields: true
                                            memory:
                                              x-kubernetes-preserve-unknown-fields: true
                                            ephemeral-storage:
                                              x-kubernetes-preserve-unknown-fields: true
                                          x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    volumeMounts:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          mountPath:
                                            type: string
                                        x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                        - mountPath
                                    terminationMessagePath:
                                      type: string
                                  x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - name
                                  - image
                                minItems: 1
                                maxItems: 256
                              initContainers:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      maxLength: 63
                                      x-kubernetes-validations:
                                      - rule: self != 'mpibootstrap'
                                        message: the name mpibootstrap is taken by the agent's init container
                                    image:
                                      type: string
                                      minLength: 1
                                    command:
                                      type: array
                                      items:
                                        type: string
                                    args:
                                      type: array
                                      items:
                                        type: string
                                    workingDir:
                                      type: string
                                    env:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                    resources:
                                      type: object
                                      properties:
                                        limits:
                                          type: object
                                          properties:
                                            cpu:
                                              x-kubernetes-preserve-unknown-fields: true
                                            memory:
                                              x-kubernetes-preserve-unknown-fields: true
                                            ephemeral-storage:
                                              x-kubernetes-preserve-unknown-fields: true
                                          x-kubernetes-preserve-unknown-fields: true
                                        requests:
                                          type: object
                                          properties:
                                            cpu:
                                              x-kubernetes-preserve-unknown-fields: true
                                            memory:
                                              x-kubernetes-preserve-unknown-fields: true
                                            ephemeral-storage:
                                              x-kubernetes-preserve-unknown-fields: true
                                          x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    volumeMounts:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          name:
                                            type: string
                                          mountPath:
                                            type: string
                                        x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                        - mountPath
                                    terminationMessagePath:
                                      type: string
                                  x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - name
                                  - image
                                maxItems: 256
                              volumes:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      maxLength: 63
                                      x-kubernetes-validations:
                                      - rule: '!self.startsWith(''mpibootstrap-'')'
                                        message: names that start with mpibootstrap- are taken by the agent's volumes
                                  x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - name
                                maxItems: 1024
                              imagePullSecrets:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                  x-kubernetes-preserve-unknown-fields: true
                              dnsConfig:
                                type: object
                                properties:
                                  searches:
                                    type: array
                                    items:
                                      type: string
                                x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                type: object
                                additionalProperties:
                                  type: string
                              resources:
                                type: object
                                properties:
                                  limits:
                                    type: object
                                    properties:
                                      cpu:
                                        x-kubernetes-preserve-unknown-fields: true
                                      memory:
                                        x-kubernetes-preserve-unknown-fields: true
                                      ephemeral-storage:
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  requests:
                                    type: object
                                    properties:
                                      cpu:
                                        x-kubernetes-preserve-unknown-fields: true
                                      memory:
                                        x-kubernetes-preserve-unknown-fields: true
                                      ephemeral-storage:
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              hostNetwork:
                                type: boolean
                              hostIPC:
                                type: boolean
                              hostPID:
                                type: boolean
                              shareProcessNamespace:
                                type: boolean
                              terminationGracePeriodSeconds:
                                type: integer
                                minimum: 0
                                maximum: 2147483647
                            x-kubernetes-preserve-unknown-fields: true
                            required:
                            - containers
                        required:
                        - spec
                  restartPolicy:
                    type: string
                    description: 'PyTorchJob with launch: EveryNode: what follows a Worker''s failure. OnFailure unless set.'
                    enum:
                    - OnFailure
                    - Never
                    - Always
                    - ExitCode
                  nprocPerNode:
                    type: string
                    description: 'PyTorchJob: PET_NPROC_PER_NODE. auto unless set.'
                    maxLength: 63
                  elasticPolicy:
                    type: object
                    properties:
                      minReplicas:
                        type: integer
                        minimum: 1
                        maximum: 10000
                      maxReplicas:
                        type: integer
                        minimum: 1
                        maximum: 10000
                      maxRestarts:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      rdzvBackend:
                        type: string
                      rdzvHost:
                        type: string
                      rdzvPort:
                        type: integer
                        minimum: 1
                        maximum: 65535
                      rdzvId:
                        type: string
                      rdzvConf:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                            value:
                              type: string
                          required:
                          - key
                          - value
                      standalone:
                        type: boolean
                    description: 'PyTorchJob: as in that kind.'
                required:
                - kind
            required:
            - numNodes
            - template
            x-kubernetes-validations:
            - rule: 'string(self.numProcPerNode) != ''gpu'' || (has(self.template.spec.containers[0].resources) && has(self.template.spec.containers[0].resources.limits) && size(dyn(self.template.spec.containers[0].resources.limits)) > (has(dyn(self.template.spec.containers[0].resources.limits).cpu) ? 1 : 0) + (has(dyn(self.template.spec.containers[0].resources.limits).memory) ? 1 : 0) + (has(dyn(self.template.spec.containers[0].resources.limits).ephemeral__dash__storage) ? 1 : 0))'
              message: 'is gpu, but the first container has no accelerator limit such as nvidia.com/gpu: 1'
              fieldPath: .numProcPerNode
            - rule: 'self.runPolicy.restartMode != ''InPlace'' || (has(self.launcher) ? has(self.launcher.template.spec.containers[0].command) : has(self.template.spec.containers[0].command))'
              message: InPlace needs a command in the first container
              fieldPath: .runPolicy.restartMode
            - rule: self.runPolicy.restartMode != 'InPlace' || !(has(self.elastic) || has(self.kubeflow))
              message: InPlace cannot go with elastic or kubeflow. Use NewPods
              fieldPath: .runPolicy.restartMode
            - rule: self.runPolicy.restartMode != 'InPlace' || !has(self.files) || has(self.files.workspace)
              message: InPlace cannot go with copies of a folder. Put the folder on a workspace, or use NewPods
              fieldPath: .runPolicy.restartMode
            - rule: '!has(self.launcher) || !(self.launch in [''Torchrun'', ''EveryNode''])'
              message: 'cannot go with launch: Torchrun or EveryNode, where every pod runs the command'
              fieldPath: .launcher
            - rule: '!(self.launch in [''MPI'', ''Torchrun'']) || (has(self.launcher) ? has(self.launcher.template.spec.containers[0].command) : has(self.template.spec.containers[0].command))'
              message: MPI and Torchrun need a command in the first container, since an image's ENTRYPOINT is not visible
              fieldPath: .launch
            - rule: '!has(self.elastic) || self.launch in [''Torchrun'', ''Command'']'
              message: 'needs launch: Torchrun, or Command for a launcher such as horovodrun that finds its hosts itself'
              fieldPath: .elastic
            - rule: '!has(self.elastic) || (self.elastic.minNodes <= self.numNodes && self.numNodes <= self.elastic.maxNodes)'
              message: must be from elastic.minNodes to elastic.maxNodes
              fieldPath: .numNodes
            - rule: '!has(self.kubeflow) || (!has(self.elastic) && !has(self.files) && self.agent.source == ''Inject'' && (self.kubeflow.kind == ''MPIJob'' ? self.launch == ''Command'' : self.launch in [''Command'', ''EveryNode''] && !has(self.launcher)))'
              message: 'cannot go with elastic, files or agent.source: Image. MPIJob needs launch: Command. PyTorchJob needs launch: Command or EveryNode, and no launcher'
              fieldPath: .kubeflow
            - rule: '!has(self.kubeflow) || self.launch != ''EveryNode'' || !(has(self.setup) || has(self.runPolicy.timeLimitSeconds) || has(self.runPolicy.stallTimeoutSeconds))'
              message: 'with launch: EveryNode has no agent, so it cannot go with setup, timeLimitSeconds or stallTimeoutSeconds. Use an init container, or activeDeadlineSeconds'
              fieldPath: .kubeflow
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.elastic) || has(self.kubeflow) || (has(self.numNodes) ? has(oldSelf.numNodes) && self.numNodes == oldSelf.numNodes : !has(oldSelf.numNodes)))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .numNodes
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.numProcPerNode) ? has(oldSelf.numProcPerNode) && self.numProcPerNode == oldSelf.numProcPerNode : !has(oldSelf.numProcPerNode))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .numProcPerNode
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.launch) ? has(oldSelf.launch) && self.launch == oldSelf.launch : !has(oldSelf.launch))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .launch
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.setup) ? has(oldSelf.setup) && self.setup == oldSelf.setup : !has(oldSelf.setup))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .setup
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.backend) ? has(oldSelf.backend) && self.backend == oldSelf.backend : !has(oldSelf.backend))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .backend
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.masterPort) ? has(oldSelf.masterPort) && self.masterPort == oldSelf.masterPort : !has(oldSelf.masterPort))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .masterPort
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.elastic) ? has(oldSelf.elastic) && self.elastic == oldSelf.elastic : !has(oldSelf.elastic))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .elastic
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.template) ? has(oldSelf.template) && self.template == oldSelf.template : !has(oldSelf.template))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .template
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.launcher) ? has(oldSelf.launcher) && self.launcher == oldSelf.launcher : !has(oldSelf.launcher))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .launcher
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.ssh) ? has(oldSelf.ssh) && self.ssh == oldSelf.ssh : !has(oldSelf.ssh))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .ssh
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.agent) ? has(oldSelf.agent) && self.agent == oldSelf.agent : !has(oldSelf.agent))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .agent
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.strictPlacement) ? has(oldSelf.strictPlacement) && self.strictPlacement == oldSelf.strictPlacement : !has(oldSelf.strictPlacement))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .strictPlacement
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.isolate) ? has(oldSelf.isolate) && self.isolate == oldSelf.isolate : !has(oldSelf.isolate))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .isolate
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.kubeflow) ? has(oldSelf.kubeflow) && self.kubeflow == oldSelf.kubeflow : !has(oldSelf.kubeflow))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .kubeflow
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.runPolicy.restartMode) ? has(oldSelf.runPolicy.restartMode) && self.runPolicy.restartMode == oldSelf.runPolicy.restartMode : !has(oldSelf.runPolicy.restartMode))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .runPolicy.restartMode
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.runPolicy.startupTimeoutSeconds) ? has(oldSelf.runPolicy.startupTimeoutSeconds) && self.runPolicy.startupTimeoutSeconds == oldSelf.runPolicy.startupTimeoutSeconds : !has(oldSelf.runPolicy.startupTimeoutSeconds))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .runPolicy.startupTimeoutSeconds
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.runPolicy.timeLimitSeconds) ? has(oldSelf.runPolicy.timeLimitSeconds) && self.runPolicy.timeLimitSeconds == oldSelf.runPolicy.timeLimitSeconds : !has(oldSelf.runPolicy.timeLimitSeconds))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .runPolicy.timeLimitSeconds
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.runPolicy.stallTimeoutSeconds) ? has(oldSelf.runPolicy.stallTimeoutSeconds) && self.runPolicy.stallTimeoutSeconds == oldSelf.runPolicy.stallTimeoutSeconds : !has(oldSelf.runPolicy.stallTimeoutSeconds))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .runPolicy.stallTimeoutSeconds
            - rule: 'self.runPolicy.suspend || oldSelf.runPolicy.suspend || (has(self.runPolicy.schedulingPolicy) ? has(oldSelf.runPolicy.schedulingPolicy) && self.runPolicy.schedulingPolicy == oldSelf.runPolicy.schedulingPolicy : !has(oldSelf.runPolicy.schedulingPolicy))'
              message: can change only while the job is suspended; suspend it, or delete it and make it again
              fieldPath: .runPolicy.schedulingPolicy
            - rule: 'has(self.files) ? has(oldSelf.files) && self.files.path == oldSelf.files.path && (has(self.files.claimName) ? self.files.claimName : '''') == (has(oldSelf.files.claimName) ? oldSelf.files.claimName : '''') && (has(self.files.workspace) ? self.files.workspace : '''') == (has(oldSelf.files.workspace) ? oldSelf.files.workspace : '''') : !has(oldSelf.files)'
              message: cannot be added or removed, and its path and claims cannot change; make the job again
              fieldPath: .files
            - rule: 'has(self.array) ? has(oldSelf.array) && self.array.indexes == oldSelf.array.indexes : !has(oldSelf.array)'
              message: cannot be added or removed, and its indexes cannot change; make the job again
              fieldPath: .array
            - rule: '!has(self.startAfter) || !has(self.startAfter.jobs) || (has(oldSelf.startAfter) && has(oldSelf.startAfter.jobs) && self.startAfter.jobs == oldSelf.startAfter.jobs)'
              message: can be removed, but its jobs cannot be added or changed
              fieldPath: .startAfter
          status:
            type: object
            properties:
              phase:
                type: string
                description: One of Pending, Starting, Running, Restarting, Suspended, Succeeded, Failed.
              message:
                type: string
              ready:
                type: string
              nodes:
                type: integer
              exitCode:
                type: integer
              attempt:
                type: integer
              restarts:
                type: integer
              disruptions:
                type: integer
              returns:
                type: integer
              agentCopied:
                type: boolean
              podsAttempt:
                type: integer
              launcherRestarts:
                type: integer
              failedNode:
                type: string
              queuedTime:
                type: string
              dependencies:
                type: array
                items:
                  type: string
              array:
                type: object
                properties:
                  waiting:
                    type: string
                  creating:
                    type: string
                  active:
                    type: string
                  started:
                    type: string
                  succeeded:
                    type: string
                  failed:
                    type: string
                  cancelled:
                    type: string
                  corresponding:
                    type: array
                    items:
                      type: string
              workload:
                type: string
              failure:
                type: object
                properties:
                  reason:
                    type: string
                  message:
                    type: string
                  attempt:
                    type: integer
                  pod:
                    type: string
                  node:
                    type: string
                  rank:
                    type: integer
                  exitCode:
                    type: integer
                  signal:
                    type: integer
                  output:
                    type: string
              replacing:
                type: array
                items:
                  type: string
              warning:
                type: string
              cpuSeconds:
                type: integer
              peakMemoryBytes:
                type: integer
              startTime:
                type: string
              completionTime:
                type: string
              specHash:
                type: string
              timeline:
                type: object
                properties:
                  began:
                    type: string
                  launcher:
                    type: string
                  created:
                    type: string
                  scheduled:
                    type: string
                  addressed:
                    type: string
                  shrunk:
                    type: string
                  troubled:
                    type: string
                  ended:
                    type: string
                  returned:
                    type: string
                  released:
                    type: string
                  saved:
                    type: string
              store:
                type: string
                description: One of Uploading, Ready, Recovering, Released, Expired, Lost.
              storeTime:
                type: string
              storeMessage:
                type: string
              storeWaitTime:
                type: string
              storeClaim:
                type: boolean
              expiryTime:
                type: string
              transfers:
                type: string
              transfersTime:
                type: string
              controllerVersion:
                type: string
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                    observedGeneration:
                      type: integer
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 47 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: metadata.name must have at most 47 lower-case letters, digits and hyphens, start with a letter and not end with a hyphen, because it becomes part of each host name
        - rule: '!(has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase in [''Succeeded'', ''Failed'']) || self.spec.runPolicy.suspend == oldSelf.spec.runPolicy.suspend'
          message: the job has finished, so it can be neither suspended nor resumed
          fieldPath: .spec.runPolicy.suspend
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mpibootstrap-view
  labels:
    app.kubernetes.io/name: mpibootstrap
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs/status
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mpibootstrap-edit
  labels:
    app.kubernetes.io/name: mpibootstrap
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs/status
  verbs:
  - get
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs/scale
  verbs:
  - get
  - update
  - patch
