# Eight shards of one batch. The claim holds the contents of examples/batch.
# A shard that stops early exits 75, and its next pod resumes it.
apiVersion: batch/v1
kind: Job
metadata:
  name: invoices
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 3
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: batch
          image: registry.example.com/agentrun:latest
          args: ["--sandbox", "batch", "--agent", "claude",
                 "--prompt-file", "extract.txt", "--schema", "invoice.json",
                 "--shard", "$(JOB_COMPLETION_INDEX)/8", "--out", "part-$(JOB_COMPLETION_INDEX).jsonl", "invoices/"]
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: anthropic, key: api-key}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /workspace}
            - {name: scratch, mountPath: /home/node, subPath: home}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: invoices} # ReadWriteMany
        - name: scratch
          emptyDir: {}
