# One shard on each of three nodes. docs/experiments.md says how to start it and collect the results.
apiVersion: batch/v1
kind: Job
metadata:
  name: fetchscope
spec:
  completionMode: Indexed
  # Keep these two and SHARDS equal.
  completions: 3
  parallelism: 3
  # A shard that ran again later would not be part of the joint load.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 1800
  template:
    metadata:
      labels:
        app: fetchscope
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: fetchscope
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fetchscope
          image: fetchscope:0.1.0
          # The log holds the result and nothing else; warnings go to the termination message.
          command:
            - sh
            - -c
            - |
              exec fetchscope perf --bootstrap-server "$BOOTSTRAP_SERVER" --topic "$TOPIC" \
                --shard "$JOB_COMPLETION_INDEX/$SHARDS" --label "$NODE_NAME" \
                ${START_AT:+--start-at "$START_AT"} $OPTIONS --format json 2>"$MESSAGES_FILE"
          env:
            - name: BOOTSTRAP_SERVER
              value: kafka:9092
            - name: TOPIC
              value: bench
            - name: SHARDS
              value: "3"
            - name: OPTIONS
              value: --engine wire --rate 50MiB/s --duration 60s --loop
            - name: MESSAGES_FILE
              value: /dev/termination-log
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          # No CPU limit: throttling would look like slow brokers.
          resources:
            requests:
              cpu: "1"
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          # For a secured cluster, add --command-config /config/client.properties to OPTIONS.
          volumeMounts:
            - name: config
              mountPath: /config
              readOnly: true
      volumes:
        - name: config
          secret:
            secretName: fetchscope
            optional: true
