-- One row per version of a policy, with the time for which it held. Kueue's queues, cohorts and flavors,
-- Karpenter's NodePools and LimitRanges count as policies. Their status changes all the time, so they have one row per generation.
--   cluster: The cluster's name in the store.
--   namespace: The policy's namespace.
--   name: The policy's name.
--   policy: namespace/name, as in findings and pods. The name alone where there is no namespace.
--   uid: The policy's uid.
--   generation: The revision of its spec.
--   strategies: Its spec.strategies.
--   resource_version: The version.
--   valid_from: When it was first seen.
--   valid_to: When the next version came or the policy went. NULL for the current one.
--   removed: The policy went at valid_to.
--   actor: Who made the change, where an audit log tells.
--   object: The whole object.
--   kind: Its kind, such as TASPolicy or ClusterQueue.
CREATE VIEW policy_versions AS
WITH parsed AS (
    SELECT
        *, try_cast(try_cast(object AS JSON) ->> '$.metadata.generation' AS BIGINT) AS generation,
        CASE WHEN NOT is_admission_policy OR generation IS NULL THEN position END AS own_row
    FROM internal.policy_history
)
SELECT
    cluster, namespace, name, concat_ws('/', nullif(namespace, ''), name) AS policy, uid, generation,
    try_cast(object AS JSON) -> '$.spec.strategies' AS strategies,
    resource_version, valid_from, last_value(valid_to) OVER alike AS valid_to, last_value(removed) OVER alike AS removed,
    nullif(actor, '') AS actor, try_cast(object AS JSON) AS object, policy_kind AS kind
FROM parsed
WINDOW alike AS (
    PARTITION BY cluster, policy_kind, namespace, name, uid, generation, own_row
    ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
)
QUALIFY position = first_value(position) OVER alike
