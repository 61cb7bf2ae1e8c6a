apiVersion: apps/v1
kind: Deployment
metadata:
  name: gyre
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
    spec:
      # Room for a preStop pause, --drain, and the 5 s that the server may take after it.
      terminationGracePeriodSeconds: 40
      containers:
        - name: gyre
          image: gyre
          args: [serve]
          env:
            - {name: GYRE_LISTEN, value: "0.0.0.0:7420"}
            - {name: GYRE_HTTP, value: "0.0.0.0:7421"}
            # With no CPU limit, the default would be one for each CPU of the whole machine.
            - {name: GYRE_KERNELS, value: "2"}
            - {name: GYRE_DRAIN, value: 25s}
            - {name: GYRE_JSON_LOGS, value: "true"}
            - {name: GYRE_TOKEN_FILE, value: /etc/gyre/tokens/tokens}
            - {name: GYRE_ADMIN_TOKEN_FILE, value: /etc/gyre/tokens/admin-tokens}
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: http, containerPort: 7421}
          # The ports open only when a folder's store has been migrated. This allows that an hour.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 1800
          # The supervisor answers this whatever the state of the store, so an outage of the
          # database restarts no pod.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # There is no CPU limit, because a throttled loop lags.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: tokens, mountPath: /etc/gyre/tokens, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: gyre-server, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: gyre
spec:
  selector:
    app.kubernetes.io/component: server
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
    - {name: http, port: 7421, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gyre
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: server
  # Unlike minAvailable, this lets the machine under a lone server be drained.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
