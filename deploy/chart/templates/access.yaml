{{- /* Written by scripts/generate from mpibootstrap/client/install/deployment.py. */}}
{{- if .Values.watchNamespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mpibootstrap-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mpibootstrap-controller
  namespace: {{ .Values.watchNamespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
rules:
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs
  verbs:
  - get
  - list
  - watch
  - delete
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs/status
  verbs:
  - patch
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs/finalizers
  verbs:
  - update
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs
  verbs:
  - create
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - create
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - create
  - get
  - delete
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - create
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - create
  - list
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - create
  - delete
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - create
  - delete
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - create
  - get
  - list
  - watch
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  verbs:
  - list
  - watch
{{- if ne .Values.mpijobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  verbs:
  - get
  - list
  - watch
  - delete
{{- end }}
{{- if ne .Values.mpijobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs/status
  verbs:
  - patch
{{- end }}
{{- if ne .Values.mpijobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs/finalizers
  verbs:
  - update
{{- end }}
{{- if ne .Values.pytorchjobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  verbs:
  - get
  - list
  - watch
  - delete
{{- end }}
{{- if ne .Values.pytorchjobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/status
  verbs:
  - patch
{{- end }}
{{- if ne .Values.pytorchjobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/finalizers
  verbs:
  - update
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mpibootstrap-controller
  namespace: {{ .Values.watchNamespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mpibootstrap-controller
subjects:
- kind: ServiceAccount
  name: mpibootstrap-controller
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mpibootstrap-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mpibootstrap-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mpibootstrap-lease
subjects:
- kind: ServiceAccount
  name: mpibootstrap-controller
  namespace: {{ .Release.Namespace | quote }}
{{- else }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mpibootstrap-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mpibootstrap-controller
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
rules:
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs
  verbs:
  - get
  - list
  - watch
  - delete
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs/status
  verbs:
  - patch
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs/finalizers
  verbs:
  - update
- apiGroups:
  - mpibootstrap.dev
  resources:
  - paralleljobs
  verbs:
  - create
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - create
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - create
  - get
  - delete
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - create
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - create
  - list
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - create
  - delete
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - create
  - delete
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - create
  - get
  - list
  - watch
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  verbs:
  - list
  - watch
{{- if ne .Values.mpijobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  verbs:
  - get
  - list
  - watch
  - delete
{{- end }}
{{- if ne .Values.mpijobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs/status
  verbs:
  - patch
{{- end }}
{{- if ne .Values.mpijobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs/finalizers
  verbs:
  - update
{{- end }}
{{- if ne .Values.pytorchjobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  verbs:
  - get
  - list
  - watch
  - delete
{{- end }}
{{- if ne .Values.pytorchjobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/status
  verbs:
  - patch
{{- end }}
{{- if ne .Values.pytorchjobs "off" }}
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/finalizers
  verbs:
  - update
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mpibootstrap-controller
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mpibootstrap-controller
subjects:
- kind: ServiceAccount
  name: mpibootstrap-controller
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mpibootstrap-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mpibootstrap-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: mpibootstrap
    app.kubernetes.io/component: controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mpibootstrap-lease
subjects:
- kind: ServiceAccount
  name: mpibootstrap-controller
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
