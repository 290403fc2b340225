-- Where pods that name a TAS policy were bound, under each revision of it. The generation is empty where no such
-- policy was known at the binding.
--   policy: VARCHAR. Only this policy, as namespace/name.
SELECT
    p.cluster, p.policy, v.generation, p.node, count(*) AS pods, min(bound) AS first_bound, max(bound) AS last_bound
FROM pods AS p
LEFT JOIN policy_versions AS v
    ON v.cluster = p.cluster AND v.policy = p.policy AND v.kind NOT IN ('LocalQueue', 'LimitRange')
    AND bound >= valid_from AND bound < coalesce(valid_to, 'infinity')
WHERE p.policy = coalesce(getvariable('policy'), p.policy)
    AND bound BETWEEN getvariable('since') AND getvariable('until')
    AND internal.in_namespace(p.namespace)
GROUP BY p.cluster, p.policy, v.uid, v.generation, p.node
ORDER BY p.cluster, p.policy, min(valid_from) NULLS LAST, pods DESC, p.node
