-- The pods that existed at the time t.
--   cluster: The cluster's name in the store.
--   namespace: The pod's namespace.
--   name: The pod's name.
--   pod: namespace/name, as in findings.
--   uid: The pod's uid.
--   owner: Its first owner, as Kind/name.
--   scheduler: Its schedulerName.
--   priority: Its priority.
--   policy: The TAS policy that its label names, as namespace/name.
--   requests: What the scheduler reserves for it, with init containers, sidecars, overhead, pod-level resources and a resize under way.
--   cpu: Of that, the cores.
--   memory: Of that, the bytes.
--   node: Its node. NULL while it is unbound.
--   phase: Its phase.
--   message: The scheduler's last rejection, while it is unbound.
--   seen_at: When it was last seen, up to t.
--   object: The whole object.
CREATE MACRO pods_at(t) AS TABLE
SELECT
    cluster, namespace, name, namespace || '/' || name AS pod, uid, pod_owner AS owner, pod_scheduler AS scheduler,
    pod_priority AS priority, namespace || '/' || pod_policy AS policy,
    pod_requested::JSON::MAP(VARCHAR, DOUBLE) AS requests, pod_cpu AS cpu, pod_memory AS memory,
    pod_node AS node, pod_phase AS phase, CASE WHEN pod_node IS NULL THEN pod_condition_message END AS message,
    time AS seen_at, try_cast(object AS JSON) AS object
FROM internal.state_at('Pod', t)
