# The Secret `weir` has weir.yaml and every file that it names. Set `state_dir: /var/lib/weir` there, and
# under `serve`, `listen: 0.0.0.0:9740` with `tls` and `tokens`.
apiVersion: v1
kind: Service
metadata: {name: weir}
spec:
  selector: {app: weir}
  ports: [{name: api, port: 9740}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: weir}
spec:
  # Each device has one owner. For more, see docs/scaling.md.
  replicas: 1
  serviceName: weir
  selector: {matchLabels: {app: weir}}
  template:
    metadata: {labels: {app: weir}}
    spec:
      automountServiceAccountToken: false
      # A plan that is being applied is undone first.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 9740
        fsGroup: 9740
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: weir:0.1.0
          imagePullPolicy: IfNotPresent
          command: [weir, serve, --config, /etc/weir/weir.yaml]
          ports: [{name: api, containerPort: 9740}]
          readinessProbe: {httpGet: {path: /readyz, port: api, scheme: HTTPS}}
          livenessProbe: {httpGet: {path: /healthz, port: api, scheme: HTTPS}, timeoutSeconds: 10, failureThreshold: 6}
          # For 16,384 NICs.
          resources: {requests: {cpu: "2", memory: 3Gi}, limits: {memory: 4Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: state, mountPath: /var/lib/weir}
      volumes:
        - {name: config, secret: {secretName: weir}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 60Gi}}}
