# docs/kubernetes.md explains these values. templates/daemonset.yaml gives each privilege's reason.

image:
  # Required: where you have pushed the image that Containerfile builds.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Text for nettraced.conf(5). A change replaces the pods. It is not secret: see shipper.secretName.
config: ""

# The node's folder for the traces, which outlive the pod. It takes up to [output] keep_size.
hostPath: /var/lib/nettraced-pod

cpuSamples:
  enabled: true
  # The kernels of Debian and Ubuntu take no less than SYS_ADMIN. Where
  # kernel.perf_event_paranoid is 2 or less, PERFMON will do.
  capability: SYS_ADMIN

daemon:
  appArmorProfile:
    type: Unconfined
  # Nodes that enforce SELinux need {type: spc_t}. It holds for the whole pod.
  seLinuxOptions: {}
  # Never limit its CPU: an application cannot exit until its events have been read. Keep the limit
  # on memory well above the sum of the [limits], since `kubectl exec` counts against it too.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}

# Sends files to each [ship NAME] of `config`.
shipper:
  enabled: false
  # A Secret of yours. `credential:ID` in `config` names its key ID, and the key with an S3
  # destination's name holds that one's keys.
  secretName: ""
  # A role to take on in AWS, with a token of the pod's service account that only the shipper gets.
  awsRoleArn: ""
  env: []
  # How long a stopping pod may take to send the last files. The node goes unrecorded meanwhile.
  finishSeconds: 15
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}

# Serves /metrics to whoever can reach the pod.
metrics:
  enabled: true
  port: 9464
  # For the Prometheus Operator. Any other Prometheus goes by the pod's annotations.
  podMonitor:
    enabled: false
    labels: {}
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}

# How often a probe asks, and how long it waits. A daemon that twice does not answer is killed.
probeSeconds: 15

# Enough for the default stop_timeout and stall_timeout in [limits]. A stop seldom waits for either.
terminationGracePeriodSeconds: 70

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
maxUnavailable: 1
