# The Secret `weir-agents` has the server's ca.pem, and the files of `weir tokens issue NODES --role agent --out DIR`.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: weir-agent}
spec:
  selector: {matchLabels: {app: weir-agent}}
  template:
    metadata: {labels: {app: weir-agent}}
    spec:
      # The NICs are in the node's network namespace.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: weir:0.1.0
          imagePullPolicy: IfNotPresent
          command:
            - weir-agent
            - --name=$(NODE)
            - --server=https://weir:9740
            - --ca=/run/weir/ca.pem
            - --token-file=/run/weir/token
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 256Mi}}
          # It only reads. Kubernetes gives capabilities to root alone; docs/hosts.md says what each adds.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: sys, mountPath: /sys, readOnly: true}
            - {name: secrets, mountPath: /run/weir/ca.pem, subPath: ca.pem, readOnly: true}
            # A container sees no other node's token. Such a mount is never refreshed: restart the pods after a rotation.
            - {name: secrets, mountPath: /run/weir/token, subPathExpr: $(NODE).token, readOnly: true}
      volumes:
        - {name: sys, hostPath: {path: /sys}}
        - {name: secrets, secret: {secretName: weir-agents}}
