{{- define "nettraced.name" -}}
{{ contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) }}
{{- end }}

{{- define "nettraced.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nettraced.metadata" -}}
name: {{ include "nettraced.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nettraced.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "nettraced.image" -}}
{{- $repository := required "set image.repository to where you have pushed the image" .Values.image.repository -}}
{{- if regexMatch "[:@][^/]*$" $repository }}
{{- fail "image.repository takes no tag or digest; give that as image.tag, which may be TAG@DIGEST" }}
{{- end -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* The security context of a container that needs nothing, for the given user. */}}
{{- define "nettraced.unprivileged" -}}
runAsUser: {{ . }}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}
