apiVersion: apps/v1
kind: Deployment
metadata:
  name: gyre
spec:
  template:
    spec:
      containers:
        - name: gyre
          env:
            - {name: GYRE_TLS_CERT, value: /etc/gyre/tls/tls.crt}
            - {name: GYRE_TLS_KEY, value: /etc/gyre/tls/tls.key}
          startupProbe:
            httpGet: {scheme: HTTPS}
          livenessProbe:
            httpGet: {scheme: HTTPS}
          readinessProbe:
            httpGet: {scheme: HTTPS}
          volumeMounts:
            - {name: tls, mountPath: /etc/gyre/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: gyre-tls, defaultMode: 0440}
