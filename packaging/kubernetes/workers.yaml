# The Secret `weir-workers` has the server's weir.yaml, its topology, and only the secrets for reading and for NATS.
apiVersion: apps/v1
kind: Deployment
metadata: {name: weir-worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: weir-worker}}
  template:
    metadata: {labels: {app: weir-worker}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 9740
        fsGroup: 9740
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: weir:0.1.0
          imagePullPolicy: IfNotPresent
          command: [weir, worker, --config, /etc/weir/weir.yaml, --threads, "3"]
          resources: {requests: {cpu: "4", memory: 2Gi}, limits: {memory: 4Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
      volumes:
        - {name: config, secret: {secretName: weir-workers}}
