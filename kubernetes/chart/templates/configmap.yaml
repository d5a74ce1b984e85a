{{- if and (regexMatch "(?im)^\\s*\\[\\s*ship\\s" .Values.config) (not .Values.shipper.enabled) }}
{{- fail "config has a [ship NAME] section, so set shipper.enabled to true" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nettraced.metadata" . | nindent 2 }}
data:
  # The daemon reads this first, so values.conf can override it.
  nettraced.conf: |
    [cpu]
    samples = {{ .Values.cpuSamples.enabled }}
    {{- if .Values.metrics.enabled }}

    [metrics]
    file = /run/nettraced-metrics/nettraced.prom
    {{- end }}
  values.conf: {{ .Values.config | toJson }}
