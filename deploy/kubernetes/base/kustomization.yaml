# What both overlays share. The server has no store until one of them gives it one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - worker.yaml
  - network-policy.yaml
labels:
  - pairs:
      app.kubernetes.io/name: gyre
    includeSelectors: true
patches:
  - path: restricted.yaml
    target:
      kind: Deployment
images:
  - name: gyre
    newTag: 0.2.0
