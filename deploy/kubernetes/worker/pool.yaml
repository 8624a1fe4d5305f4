# One pool of workers. Each platform's directory sets its name, its nodes and its queue.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: { app: jtfarm-worker }
  template:
    metadata:
      labels: { app: jtfarm-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: { kubernetes.io/arch: amd64 }
      # On SIGTERM a worker finishes the runs that it has started, and gives the rest back.
      terminationGracePeriodSeconds: 900
      securityContext:
        runAsNonRoot: true
        fsGroup: 7470
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: jtfarm
          args: [worker, --join, /join/worker.join, --platform, $(PLATFORM), --log-json]
          env:
            - name: PLATFORM
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['platform']" }
          # A worker takes a slot for each of these processors, with 2 GiB each.
          resources:
            limits: { cpu: "4", memory: 8Gi }
          volumeMounts:
            - { name: join, mountPath: /join, readOnly: true }
            - { name: data, mountPath: /data, subPath: data }
            - { name: data, mountPath: /tmp, subPath: tmp }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      volumes:
        - name: join
          secret: { secretName: worker-join }
        # A file system of its own, so that the worker sees a test fill it. The kubelet would evict the
        # whole pod for a test that went over a limit on ephemeral storage.
        - name: data
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests: { storage: 40Gi }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker }
  minReplicas: 1
  maxReplicas: 50
  metrics:
    - type: External
      external:
        metric:
          name: jtfarm_queued_runs
          selector:
            matchLabels: { platform: x86_64 }
        # One worker for every so many runs.
        target: { type: AverageValue, averageValue: "200" }
