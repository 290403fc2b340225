-- Seconds from creation to binding, by namespace and owner, of the pods created in the window.
--   limit: BIGINT = 50. How many groups, slowest first.
--   by_owner: BOOLEAN = true. With false, a row is a whole namespace.
--   by_workload: BOOLEAN = false. With true, a row is a workload, such as a Deployment with all its ReplicaSets.
SELECT
    cluster, namespace, if(getvariable('by_owner') AND NOT getvariable('by_workload'), owner, NULL) AS owner,
    count(*) AS pods,
    round(quantile_cont(wait, 0.5), 3) AS p50, round(quantile_cont(wait, 0.9), 3) AS p90,
    round(quantile_cont(wait, 0.99), 3) AS p99, round(max(wait), 3) AS max,
    if(getvariable('by_workload'), workload, NULL) AS workload
FROM pods
WHERE wait IS NOT NULL
    AND created BETWEEN getvariable('since') AND getvariable('until')
    AND internal.in_namespace(namespace)
GROUP BY ALL
ORDER BY p99 DESC, cluster, namespace, 3, 9
LIMIT getvariable('limit')
