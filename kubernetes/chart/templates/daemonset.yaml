apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nettraced.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nettraced.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # Only one daemon can write to a spool, so the old pod goes before the new one comes.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
  # A configuration that the daemon refuses, or dies of, stops the rollout at the first node.
  minReadySeconds: 5
  template:
    metadata:
      labels:
        {{- include "nettraced.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        kubectl.kubernetes.io/default-container: daemon
        checksum/config: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
        {{- if and .Values.metrics.enabled (not .Values.metrics.podMonitor.enabled) }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.metrics.port | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # The daemon finds processes in /proc, and the kernel names them to it by their pids.
      hostPID: true
      serviceAccountName: {{ include "nettraced.name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # Each container names its own user, but containerd takes no group without one here.
        runAsUser: 60903
        # The group nettrace, which reads traces.
        runAsGroup: 60900
        # The runtime's own filter allows bpf(), perf_event_open() and syslog() to a container with
        # the capabilities for them.
        seccompProfile: {type: RuntimeDefault}
        {{- with .Values.daemon.seLinuxOptions }}
        seLinuxOptions: {{ toJson . }}
        {{- end }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      nodeSelector: {{ toJson (.Values.nodeSelector | default dict) }}
      tolerations: {{ toJson (.Values.tolerations | default list) }}
      affinity: {{ toJson (.Values.affinity | default dict) }}
      imagePullSecrets: {{ toJson (.Values.imagePullSecrets | default list) }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}

      initContainers:
        # The kubelet makes a node's folders for root, and fsGroup does not apply to them.
        - name: folders
          {{- include "nettraced.image" . | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              chown nettraced:nettrace /var/lib/nettraced
              chown nettrace-ship:nettrace /var/lib/nettraced-ship
              chmod 0750 /var/lib/nettraced /var/lib/nettraced-ship
          securityContext:
            runAsNonRoot: false
            {{- include "nettraced.unprivileged" 0 | nindent 12 }}
              add: [CHOWN, FOWNER]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: traces, mountPath: /var/lib/nettraced}
            - {name: receipts, mountPath: /var/lib/nettraced-ship}

      containers:
        - name: daemon
          {{- include "nettraced.image" . | nindent 10 }}
          # A pod's containers share one network, so the daemon forbids it to itself.
          command: [nettraced, --no-network, --set, output.host_name=$(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          securityContext:
            # Only the connector keeps any of these. Probes and `kubectl exec` start without.
            {{- include "nettraced.unprivileged" 60901 | nindent 12 }}
              add:
                # To look into other users' processes: their sockets' folders, memory and runtime.
                - SYS_PTRACE
                # To connect to their diagnostics sockets, which only the owner may.
                - DAC_OVERRIDE
                # To learn from the kernel's log whom it killed for memory, and to name its functions.
                - SYSLOG
                {{- if .Values.cpuSamples.enabled }}
                # To open the timers for CPU samples and load their filter, at the start.
                - {{ .Values.cpuSamples.capability }}
                - BPF
                {{- end }}
            # The runtime's own profile hides every process that does not have it too. Those include
            # the shims, which lead to a pod's name and a crash's text.
            appArmorProfile: {{ toJson .Values.daemon.appArmorProfile }}
          # The daemon's one loop answers these.
          startupProbe:
            exec: {command: [nettrace, status]}
            periodSeconds: 5
            timeoutSeconds: {{ .Values.probeSeconds }}
            # It first finishes any file that a crash has left open.
            failureThreshold: 60
          # Applications cannot exit while that loop is stuck, and a stuck loop ignores SIGTERM.
          livenessProbe:
            exec: {command: [nettrace, status]}
            periodSeconds: {{ .Values.probeSeconds }}
            timeoutSeconds: {{ .Values.probeSeconds }}
            failureThreshold: 2
            terminationGracePeriodSeconds: 5
          # It is not ready while it cannot write, which a restart would not cure.
          readinessProbe:
            exec: {command: [nettrace, status, --check]}
            periodSeconds: {{ .Values.probeSeconds }}
            timeoutSeconds: {{ .Values.probeSeconds }}
            failureThreshold: 2
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.daemon.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nettraced, readOnly: true}
            - {name: traces, mountPath: /var/lib/nettraced}
            - {name: receipts, mountPath: /var/lib/nettraced-ship, readOnly: true}
            # No other container gets the control socket.
            - {name: control, mountPath: /run/nettraced}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, mountPath: /run/nettraced-metrics}
            {{- end }}
            # For other containers' limits, throttling and out-of-memory kills.
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            # For a crash's text. The first folder has links into the second.
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            # It keeps apart the files of nodes that have had the same name.
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}

        {{- if .Values.shipper.enabled }}

        - name: shipper
          {{- include "nettraced.image" . | nindent 10 }}
          # When the pod stops, its node may be going too. So this waits until the daemon has
          # finished its last file and let go of the spool, and then sends what is left.
          command:
            - sh
            - -c
            - |
              finish() {
                kill $!; wait $!
                flock --shared /var/lib/nettraced true
                exec timeout {{ .Values.shipper.finishSeconds }} nettrace-ship --once
              }
              trap finish TERM
              nettrace-ship &
              wait $!
          env:
            - {name: CREDENTIALS_DIRECTORY, value: /run/credentials}
            {{- with .Values.shipper.awsRoleArn }}
            - {name: AWS_ROLE_ARN, value: {{ quote . }}}
            - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /run/aws/token}
            {{- end }}
            {{- with .Values.shipper.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          securityContext:
            {{- include "nettraced.unprivileged" 60902 | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.shipper.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nettraced, readOnly: true}
            - {name: traces, mountPath: /var/lib/nettraced, readOnly: true}
            - {name: receipts, mountPath: /var/lib/nettraced-ship}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            {{- if .Values.shipper.secretName }}
            - {name: credentials, mountPath: /run/credentials, readOnly: true}
            {{- end }}
            {{- if .Values.shipper.awsRoleArn }}
            - {name: aws-token, mountPath: /run/aws, readOnly: true}
            {{- end }}
        {{- end }}

        {{- if .Values.metrics.enabled }}

        # This is the only one that listens. It has no trace, no secret and no way to the daemon.
        - name: metrics
          {{- include "nettraced.image" . | nindent 10 }}
          command: [nettrace-ship, --serve-metrics, ":{{ .Values.metrics.port }}"]
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          securityContext:
            {{- include "nettraced.unprivileged" 60903 | nindent 12 }}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: {{ .Values.probeSeconds }}
            timeoutSeconds: {{ .Values.probeSeconds }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.metrics.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nettraced, readOnly: true}
            - {name: metrics, mountPath: /run/nettraced-metrics, readOnly: true}
        {{- end }}

      volumes:
        - name: config
          configMap:
            name: {{ include "nettraced.name" . }}
            items:
              - {key: nettraced.conf, path: nettraced.conf}
              - {key: values.conf, path: conf.d/values.conf}
        - name: traces
          hostPath: {path: {{ printf "%s/traces" .Values.hostPath | quote }}, type: DirectoryOrCreate}
        - name: receipts
          hostPath: {path: {{ printf "%s/receipts" .Values.hostPath | quote }}, type: DirectoryOrCreate}
        - name: control
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        # For the pages and exports that you make in the pod.
        - name: tmp
          emptyDir: {}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: Directory}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: machine-id
          hostPath: {path: /etc/machine-id, type: File}
        {{- if .Values.metrics.enabled }}
        - name: metrics
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        {{- end }}
        {{- if and .Values.shipper.enabled .Values.shipper.secretName }}
        - name: credentials
          secret: {secretName: {{ quote .Values.shipper.secretName }}}
        {{- end }}
        {{- if and .Values.shipper.enabled .Values.shipper.awsRoleArn }}
        - name: aws-token
          projected:
            sources:
              - serviceAccountToken: {audience: sts.amazonaws.com, path: token}
        {{- end }}
