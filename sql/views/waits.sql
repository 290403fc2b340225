-- One row per stretch of a pod's wait that has one cause. A pod's rows tile the time from its creation to its binding,
-- its deletion or the cluster's last event.
--   cluster: The cluster's name in the store.
--   pod: namespace/name. NULL for a workload that waits before it has pods.
--   uid: The pod's uid.
--   namespace: The pod's namespace.
--   workload: Its top owner, as Kind/namespace/name.
--   began: When the stretch began.
--   ended: When it ended. For a pod that still waits, the cluster's last event.
--   seconds: How long it lasted.
--   cause: Why the pod waited, such as capacity or constraint.
--   detail: The gate, plugin, resource or pool that the cause is about.
--   scale_up: Whether the cause is node-startup.
CREATE VIEW waits AS
WITH said AS MATERIALIZED (
    SELECT DISTINCT cluster, uid, number, began, cause, nullif(detail, '') AS detail, workload FROM internal.wait_rows
),
history AS (SELECT cluster, max(time) AS last_event FROM internal.log GROUP BY cluster),
waiters AS MATERIALIZED (
    SELECT
        cluster, uid, pod, namespace, workload, coalesce(created, first_seen) AS began,
        CASE WHEN node IS NULL THEN coalesce(deleted, last_event) ELSE coalesce(bound, binding_seen) END AS ended,
        -- A pod with no row was watched and never rejected for long, unless a release that wrote none cut its history.
        is_watched AND NOT coalesce(first_rejected < cut_time AND has_rows IS NULL AND wait > 2, false) AS began_in_queue
    FROM internal.pods
    JOIN history USING (cluster)
    JOIN (SELECT cluster, cut_time FROM internal.manifests) USING (cluster)
    LEFT JOIN (SELECT DISTINCT cluster, uid, true AS has_rows FROM said) USING (cluster, uid)
    WHERE wait IS NOT NULL OR has_rows OR (node IS NULL AND (is_watched OR coalesce(phase, 'Pending') = 'Pending'))
    UNION ALL
    SELECT cluster, uid, NULL, split_part(workload, '/', 2), workload, min(began), last_event, false
    FROM said JOIN history USING (cluster)
    WHERE workload IS NOT NULL
    GROUP BY cluster, uid, workload, last_event
),
-- A row holds until the earliest beginning of those that came after it.
stretches AS (
    SELECT *, min(began) OVER (
        PARTITION BY cluster, uid ORDER BY number DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS ended
    FROM (
        SELECT cluster, uid, number, began, cause, detail FROM said
        UNION ALL
        SELECT
            cluster, uid, 0, began, CASE WHEN began_in_queue THEN 'queue' ELSE 'unknown' END,
            CASE WHEN NOT began_in_queue THEN 'before-history' END
        FROM waiters
    )
),
pieces AS (
    SELECT
        cluster, pod, uid, namespace, workload, cause, detail,
        greatest(stretches.began, waiters.began) AS start, least(stretches.ended, waiters.ended) AS stop
    FROM stretches
    JOIN waiters USING (cluster, uid)
    WHERE cause IS NOT NULL AND start < stop
),
-- Where a row was replaced, its neighbours may say the same, and become one.
runs AS (
    SELECT *, count(*) FILTER (is_new) OVER (PARTITION BY cluster, uid ORDER BY start) AS run
    FROM (
        SELECT *, lag((stop, cause, detail)) OVER (PARTITION BY cluster, uid ORDER BY start)
            IS DISTINCT FROM (start, cause, detail) AS is_new
        FROM pieces
    )
)
SELECT
    cluster, pod, uid, namespace, workload, min(start) AS began, max(stop) AS ended,
    (epoch_us(max(stop)) - epoch_us(min(start))) / 1e6 AS seconds, cause, detail, cause = 'node-startup' AS scale_up
FROM runs
GROUP BY cluster, pod, uid, namespace, workload, cause, detail, run
