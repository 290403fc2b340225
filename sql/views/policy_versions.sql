-- One row per version of a policy, with the time for which it held.
--   cluster: The cluster's name in the store.
--   namespace: The policy's namespace.
--   name: The policy's name.
--   policy: namespace/name, as in findings and pods.
--   uid: The policy's uid.
--   generation: The revision of its spec.
--   strategies: Its spec.strategies.
--   resource_version: The version.
--   valid_from: When it was first seen.
--   valid_to: When the next version came or the policy went. NULL for the current one.
--   removed: The policy went at valid_to.
--   actor: Who made the change, where an audit log tells.
--   object: The whole object.
--   kind: Its kind, such as TASPolicy.
CREATE VIEW policy_versions AS
SELECT
    cluster, namespace, name, namespace || '/' || name AS policy, uid,
    try_cast(try_cast(object AS JSON) ->> '$.metadata.generation' AS BIGINT) AS generation,
    try_cast(object AS JSON) -> '$.spec.strategies' AS strategies,
    resource_version, valid_from, valid_to, removed, nullif(actor, '') AS actor, try_cast(object AS JSON) AS object,
    policy_kind AS kind
FROM internal.policy_history
