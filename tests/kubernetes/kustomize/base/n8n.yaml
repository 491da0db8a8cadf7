apiVersion: apps/v1
kind: StatefulSet
metadata: {name: n8n}
spec:
  selector: {matchLabels: {app: n8n}}
  template:
    metadata: {labels: {app: n8n}}
    spec:
      containers:
      - name: n8n
        image: n8nio/n8n:1.100.0
        env: [{name: EXECUTIONS_MODE, value: queue}, {name: DB_TYPE, value: postgresdb}, {name: DB_POSTGRESDB_HOST, value: pg}, {name: QUEUE_BULL_REDIS_HOST, value: redis}]
