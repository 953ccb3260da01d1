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
          # The log holds the result as indented JSON, and each warning as a line without indent.
          args:
            - perf
            - --bootstrap-server=$(BOOTSTRAP_SERVER)
            - --topic=$(TOPIC)
            - --shard=$(JOB_COMPLETION_INDEX)/$(SHARDS)
            - --label=$(NODE_NAME)
            - --start-at=$(START_AT)
            - --format=json
            # The experiment. For a secured cluster, add --command-config=/config/client.properties.
            - --engine=wire
            - --rate=50MiB/s
            - --duration=60s
            - --loop
          env:
            - name: BOOTSTRAP_SERVER
              value: kafka:9092
            - name: TOPIC
              value: bench
            - name: SHARDS
              value: "3"
            # In seconds of Unix time. With a time in the past, each shard starts at once and warns.
            - name: START_AT
              value: "0"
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
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /config
              readOnly: true
            # librdkafka reads a trusted certificate that is not a root only from a file.
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          secret:
            secretName: fetchscope
            optional: true
