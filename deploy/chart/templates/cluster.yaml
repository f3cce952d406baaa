{{- /* Written by scripts/generate from mpibootstrap/client/deployment.py. */}}
{{- if .Values.clusterResources }}
{{ .Files.Get "files/cluster.yaml" }}
{{- end }}
