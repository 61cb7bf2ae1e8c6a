# TLS on both ports, from the Secret gyre-tls: tls.crt, tls.key and ca.crt, as cert-manager writes
# them. The certificate must have the name `gyre`. List this after pod-monitor, which it patches.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: server.yaml
    target: {kind: Deployment|StatefulSet, name: gyre}
  - path: service.yaml
  - path: worker.yaml
  - path: pod-monitor.yaml
    target: {kind: PodMonitor, name: gyre}
