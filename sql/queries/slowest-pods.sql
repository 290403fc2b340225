-- The pods that waited longest for a node, of those created in the window. One that never got a node counts up to its
-- deletion, or to the cluster's last event.
--   limit: BIGINT = 20. How many pods.
SELECT
    cluster, pod, owner, created,
    round(coalesce(wait, (epoch_us(coalesce(deleted, last_event)) - epoch_us(created)) / 1e6), 3) AS wait,
    node, workload
FROM (SELECT * EXCLUDE (uid) FROM pods) JOIN clusters USING (cluster)
WHERE (wait IS NOT NULL OR node IS NULL)
    AND created BETWEEN getvariable('since') AND getvariable('until')
    AND internal.in_namespace(namespace)
ORDER BY 5 DESC, cluster, pod
LIMIT getvariable('limit')
