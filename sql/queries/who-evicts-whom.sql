-- Who evicts or preempts the pods of each workload, and for what reasons. A pod that no controller made stands for itself.
--   limit: BIGINT = 50. How many rows.
SELECT
    cluster, "by", coalesce(workload, 'Pod/' || pod) AS workload, count(*) AS evictions,
    count(*) FILTER (past_budget) AS past_budget, count(DISTINCT node) AS nodes,
    array_to_string(list_sort(list_distinct(list(reason)))[:3], ', ') AS reasons, max(time) AS last_evicted
FROM evictions
WHERE time BETWEEN getvariable('since') AND getvariable('until')
    AND internal.in_namespace(split_part(pod, '/', 1))
GROUP BY 1, 2, 3
ORDER BY 4 DESC, 1, 2, 3
LIMIT getvariable('limit')
