# A mesh such as Istio would go by the ports' names, and expect no TLS.
apiVersion: v1
kind: Service
metadata:
  name: gyre
spec:
  ports:
    - {port: 7420, appProtocol: tcp}
    - {port: 7421, appProtocol: https}
