# It has no role, since nothing here talks to the API server. It names the pod to a cloud's IAM,
# and to admission policies.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nettraced.metadata" . | nindent 2 }}
automountServiceAccountToken: false
