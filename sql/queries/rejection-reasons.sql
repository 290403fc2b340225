-- The scheduler's commonest reasons for rejecting a pod. Its errors are left out, and so are the nodes that a pod which
-- names its node was never tried on.
--   limit: BIGINT = 20. How many reasons.
SELECT
    cluster, given.reason, count(DISTINCT pod) AS pods, count(*) AS attempts,
    round(avg(given.nodes), 1) AS mean_nodes
FROM (
    SELECT cluster, pod, unnest(reasons) AS given, len(reasons) AS count
    FROM attempts
    WHERE time BETWEEN getvariable('since') AND getvariable('until') AND internal.in_namespace(namespace)
        AND (nodes IS NOT NULL OR starts_with(message, 'no nodes available'))
)
WHERE (count = 1 OR given.reason NOT LIKE 'node(s) didn''t satisfy plugin(s) [Node%')
    AND NOT regexp_matches(given.reason, '^(no new claims to deallocate|still not schedulable|preemption:)')
GROUP BY 1, 2
ORDER BY pods DESC, attempts DESC, 1, 2
LIMIT getvariable('limit')
