# Nodes dial each other's pod addresses. Istio uses mutual TLS for those only if a headless Service
# lists them. gyre itself does not use this Service.
apiVersion: v1
kind: Service
metadata:
  name: gyre-nodes
  labels:
    app.kubernetes.io/name: gyre
spec:
  clusterIP: None
  # A node takes partitions, and so links, before it is ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: gyre
    app.kubernetes.io/component: server
  ports:
    - {name: links, port: 7420, targetPort: grpc, appProtocol: tcp}
