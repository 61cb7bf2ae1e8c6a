# Three or more nodes on a PostgreSQL database that you provide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gyre
resources:
  - ../base
  - autoscaler.yaml
  - nodes.yaml
patches:
  - path: server.yaml
  - path: service.yaml
