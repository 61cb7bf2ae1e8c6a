apiVersion: v1
kind: Service
metadata:
  name: gyre
spec:
  ports:
    # Links between nodes share this port and are not gRPC. A mesh such as Istio would go by the
    # port's name, and refuse them.
    - {port: 7420, appProtocol: tcp}
