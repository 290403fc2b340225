-- One row per finding, in its latest state.
--   id: The finding's id.
--   kind: What went wrong, such as requeue-miss.
--   severity: info, warning or critical.
--   cluster: The cluster's name in the store.
--   pod: namespace/name.
--   node: The node that it is about.
--   policy: The TAS policy, as namespace/name.
--   reason: Which form of the kind, where it has several.
--   cause: The change that led to it, as Kind/name, Kind/namespace/name or Metric/name.
--   since: When the fault began.
--   detected_at: When it was reported.
--   resolved_at: When it ended. NULL while it is open.
--   summary: One sentence.
--   advice: What to do.
--   evidence: What was seen, in order.
--   pod_uid: The pod's uid.
--   muted: Whether the pod or its namespace opted out of alerts.
--   workload: The top owner of its pods, as Kind/namespace/name.
--   wait_cause: For a stalled workload, why its pods wait, as in the view waits.
CREATE VIEW findings AS
SELECT unnest(from_json(arg_max(finding, filename), '{
    "id": "VARCHAR", "kind": "VARCHAR", "severity": "VARCHAR", "cluster": "VARCHAR", "pod": "VARCHAR",
    "node": "VARCHAR", "policy": "VARCHAR", "reason": "VARCHAR", "cause": "VARCHAR", "since": "TIMESTAMPTZ",
    "detected_at": "TIMESTAMPTZ", "resolved_at": "TIMESTAMPTZ", "summary": "VARCHAR", "advice": "VARCHAR",
    "evidence": [{"time": "TIMESTAMPTZ", "text": "VARCHAR"}], "pod_uid": "VARCHAR", "muted": "BOOLEAN",
    "workload": "VARCHAR", "wait_cause": "VARCHAR"
}'))
FROM internal.finding_changes
GROUP BY finding ->> 'cluster', finding ->> 'id'
