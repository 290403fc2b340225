-- One row per failed scheduling attempt that left a trace. Only a scheduler log has every attempt: Events and the
-- pod's condition are not written again for each repeat. Where several sources hold a pod's message, the fullest counts.
--   cluster: The cluster's name in the store.
--   time: When the attempt was seen. For one first seen in a list, the API server's own time.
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
WITH notes AS (
    SELECT
        cluster, time, namespace, name,
        from_json(try_cast(object AS JSON), '{"topic": "VARCHAR", "text": "VARCHAR"}') AS note
    FROM internal.kept
    WHERE type = 'LOG'
),
reports AS (
    SELECT cluster, position, time, type, uid, from_json(try_cast(object AS JSON), '{
        "reason": "VARCHAR", "message": "VARCHAR", "note": "VARCHAR", "count": "BIGINT", "eventTime": "VARCHAR",
        "reportingComponent": "VARCHAR", "reportingController": "VARCHAR", "source": {"component": "VARCHAR"},
        "lastTimestamp": "VARCHAR", "series": {"count": "BIGINT", "lastObservedTime": "VARCHAR"},
        "involvedObject": {"namespace": "VARCHAR", "name": "VARCHAR", "uid": "VARCHAR"},
        "regarding": {"namespace": "VARCHAR", "name": "VARCHAR", "uid": "VARCHAR"}
    }') AS report
    FROM internal.kept
    WHERE kind = 'Event' AND type IN ('ADDED', 'MODIFIED', 'LISTED') AND contains(object, 'FailedScheduling')
),
traces AS (
    SELECT cluster, time, namespace, name, NULL::VARCHAR AS uid, 1 AS rank, note.text AS message
    FROM notes
    WHERE note.topic = 'rejected'
    UNION ALL
    SELECT cluster, time, about.namespace, about.name, about.uid, 2, message
    FROM (
        SELECT
            cluster, coalesce(report.involvedObject, report.regarding) AS about,
            coalesce(report.message, report.note) AS message,
            coalesce(nullif(report.reportingComponent, ''), report.reportingController, report.source.component) AS reporter,
            coalesce(CASE WHEN type = 'LISTED' THEN internal.utc(try_cast(
                coalesce(report.series.lastObservedTime, report.lastTimestamp, report.eventTime) AS TIMESTAMP
            )) END, time) AS time
        FROM reports
        WHERE report.reason = 'FailedScheduling'
        QUALIFY position = min(position) OVER (PARTITION BY cluster, uid, report.count, report.series.count)
    ) AS reported
    -- Autoscalers use the same reason.
    WHERE reporter IS NULL OR reporter = 'default-scheduler' OR EXISTS (
        FROM internal.kept AS pod
        WHERE pod.kind = 'Pod' AND pod.cluster = reported.cluster AND pod.uid = about.uid AND pod.pod_scheduler = reporter
    )
    UNION ALL
    SELECT
        cluster, coalesce(CASE WHEN type = 'LISTED' THEN internal.utc(pod_condition_since) END, time),
        namespace, name, uid, 3, pod_condition_message
    FROM internal.kept
    WHERE kind = 'Pod' AND pod_condition IN ('Unschedulable', 'SchedulerError')
    QUALIFY pod_condition_message
        IS DISTINCT FROM lag(pod_condition_message) OVER (PARTITION BY cluster, uid ORDER BY position)
),
fullest AS MATERIALIZED (
    FROM traces QUALIFY rank = min(rank) OVER (PARTITION BY cluster, namespace, name, rtrim(message, '.'))
),
split AS (
    SELECT
        message,
        try_cast(regexp_extract(message, '^0/(\d+) nodes are available', 1) AS BIGINT) AS nodes,
        -- What follows the first full stop is about preemption and claims.
        regexp_replace(regexp_replace(message, '^0/\d+ nodes are available(: )?', ''), '(?s)\.+( .*)?$', '') AS listed
    FROM (SELECT DISTINCT message FROM fullest)
),
parsed AS (
    SELECT
        message, nodes,
        -- A reason may hold a comma, so only one that is followed by a count parts two of them.
        [
            {
                reason: regexp_replace(part, '^\d+ ', ''),
                nodes: coalesce(try_cast(regexp_extract(part, '^(\d+) ', 1) AS BIGINT), nodes)
            }
            FOR part IN string_split(regexp_replace(listed, ', (\d+ )', chr(31) || '\1', 'g'), chr(31)) IF part != ''
        ] AS reasons,
        nullif(regexp_extract(message, 'preemption: (.*)', 1), '') AS preemption
    FROM split
)
SELECT
    cluster, time, namespace, name, namespace || '/' || name AS pod, uid, ['log', 'event', 'condition'][rank] AS source,
    nodes, coalesce(reasons, []) AS reasons, preemption, message
FROM fullest LEFT JOIN parsed USING (message)
