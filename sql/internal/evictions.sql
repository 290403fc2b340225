-- Each evicted pod's rows as one. An Event may name the caller of the Eviction API after the pod has begun to leave.
CREATE VIEW internal.evictions AS
SELECT
    cluster, min(began) AS began, pod, uid, max(workload) AS workload, max(node) AS node,
    first("by" ORDER BY is_unnamed, position) AS "by", first(reason ORDER BY is_unnamed, position) AS reason,
    bool_or(past_budget) AS past_budget
FROM (
    SELECT *, "by" IN ('drain', 'eviction-api') AS is_unnamed
    FROM (SELECT cluster, position, unnest(eviction) FROM internal.eviction_rows)
)
GROUP BY cluster, pod, uid
