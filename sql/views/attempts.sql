-- One row per failed scheduling attempt that left a trace. Only a scheduler log has every attempt: Events and the
-- pod's condition are not written again for each repeat. Where several sources hold a pod's message, the fullest counts.
--   cluster: The cluster's name in the store.
--   time: When the attempt was seen. For one that a list or a late Event shows, the time that it states.
--   namespace: The pod's namespace.
--   name: The pod's name.
--   pod: namespace/name, as in findings.
--   uid: The pod's uid. NULL from a log.
--   source: log, event or condition.
--   nodes: How many nodes the scheduler looked at.
--   reasons: Each reason, and on how many nodes. One that the scheduler gives no count for holds on all of them.
--   preemption: What the scheduler said of preemption.
--   message: The whole message.
CREATE VIEW attempts AS
WITH traces AS (
    SELECT rows.*, list_position(['log', 'event', 'condition'], source) AS rank
    FROM internal.attempt_rows AS rows JOIN internal.manifests USING (cluster)
    WHERE position >= cut_position
    QUALIFY occurrence IS NULL OR position = min(position) OVER (PARTITION BY cluster, occurrence)
)
SELECT
    cluster, attempted AS time, namespace, name, namespace || '/' || name AS pod, pod_uid AS uid, source,
    nodes, reasons, preemption, message
FROM traces
QUALIFY rank = min(rank) OVER (PARTITION BY cluster, namespace, name, rtrim(message, '.'))
