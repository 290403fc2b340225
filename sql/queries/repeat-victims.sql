-- The workloads whose pods are preempted again and again. A pod that no controller made stands for itself.
--   min_preemptions: BIGINT = 2. The fewest preemptions that are listed.
--   limit: BIGINT = 20. How many workloads.
SELECT
    cluster, coalesce(victim_workload, 'Pod/' || victim) AS workload, count(*) AS preemptions,
    max(victim_priority) AS priority, count(DISTINCT preemptor) AS preemptors,
    min(preemptor_priority) AS lowest_preemptor_priority, count(DISTINCT node) AS nodes, max(time) AS last_preempted
FROM preemptions
WHERE time BETWEEN getvariable('since') AND getvariable('until')
    AND internal.in_namespace(split_part(victim, '/', 1))
GROUP BY ALL
HAVING count(*) >= getvariable('min_preemptions')
ORDER BY 3 DESC, cluster, workload
LIMIT getvariable('limit')
