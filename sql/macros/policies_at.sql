-- The policies that existed at the time t.
--   cluster: The cluster's name in the store.
--   namespace: The policy's namespace.
--   name: The policy's name.
--   policy: namespace/name, as in findings and pods.
--   uid: The policy's uid.
--   generation: The revision of its spec.
--   strategies: Its spec.strategies.
--   seen_at: When it was last seen, up to t.
--   object: The whole object.
--   kind: Its kind, such as TASPolicy.
CREATE MACRO policies_at(t) AS TABLE
SELECT
    cluster, namespace, name, namespace || '/' || name AS policy, uid,
    try_cast(try_cast(object AS JSON) ->> '$.metadata.generation' AS BIGINT) AS generation,
    try_cast(object AS JSON) -> '$.spec.strategies' AS strategies,
    time AS seen_at, try_cast(object AS JSON) AS object, policy_kind AS kind
FROM internal.policy_states(t)
