-- One row per pod that was evicted or preempted. A pod that was only deleted, or lost with its node, has none. The
-- column "by" needs its double quotes.
--   cluster: The cluster's name in the store.
--   time: When it began to leave.
--   pod: namespace/name.
--   uid: The pod's uid.
--   workload: Its top owner, as Kind/namespace/name. NULL for a pod that no controller made, or that was not seen.
--   node: The node that it ran on.
--   by: `scheduler`, `drain`, `taint-manager`, `kubelet`, `karpenter`, `cluster-autoscaler`, `descheduler`, `eviction-api` for an unknown caller on a node that was not cordoned, or `other`.
--   reason: Such as Karpenter's `Underutilized`, the descheduler's strategy, the node's NoExecute taints or the kubelet's message. For `drain` and `eviction-api` it is the caller, where an audit log tells.
--   past_budget: It was ready and its disruption budget allowed no disruption, or Karpenter said that it bypassed any budget.
CREATE VIEW evictions AS
SELECT cluster, make_timestamptz(began) AS time, * EXCLUDE (cluster, began) FROM internal.evictions
UNION ALL
SELECT cluster, preempted, victim, victim_uid, victim_workload, node, 'scheduler', 'Preempted', past_budget
FROM internal.preemptions
