-- One row per pod that a scheduler preempted.
--   cluster: The cluster's name in the store.
--   time: When it was preempted.
--   node: The node on which room was made.
--   victim: namespace/name.
--   victim_uid: The victim's uid.
--   victim_workload: Its top owner, as Kind/namespace/name. NULL for a pod that no controller made.
--   victim_priority: Its priority. NULL where only the Event was seen, and not the pod.
--   preemptor: The pod that room was made for, as namespace/name. NULL where that cannot be told.
--   preemptor_priority: That pod's priority.
CREATE VIEW preemptions AS
SELECT
    cluster, preempted AS time, node, victim, victim_uid, victim_workload, victim_priority,
    preemptor, preemptor_priority
FROM internal.preemptions
