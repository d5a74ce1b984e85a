# The daemon beside one application, for clusters that allow no access to the node. It meets the
# Pod Security Standard "restricted". Replace the two images; docs/kubernetes.md says what it lacks.
apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  # For the application's CPU time, memory and method names. It is then no longer pid 1.
  shareProcessNamespace: true
  securityContext:
    # Only the application's own user may connect to its socket. This is the user "app" of
    # Microsoft's images.
    runAsUser: 1654
    runAsGroup: 1654
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: nettraced
      image: NETTRACED-IMAGE
      # This makes it a sidecar, which starts before the application and stops after it.
      restartPolicy: Always
      command:
        - nettraced
        - --no-network
        - --socket-dir=/tmp
        - --keep-size=500M
        - --set=cpu.samples=no
        - --set=labels.pod=$(POD)
        - --set=labels.namespace=$(NAMESPACE)
      env:
        - name: POD
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      # The application cannot exit while the daemon is stuck.
      livenessProbe:
        exec: {command: [nettrace, status]}
        periodSeconds: 15
        timeoutSeconds: 15
        failureThreshold: 2
        terminationGracePeriodSeconds: 5
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {memory: 1Gi}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: traces, mountPath: /var/lib/nettraced}
        - {name: control, mountPath: /run/nettraced}
  containers:
    - name: shop
      image: APPLICATION-IMAGE
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        # The runtime makes its diagnostics socket here.
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: traces, emptyDir: {}}
    - {name: control, emptyDir: {}}
