-- One row per pod uid, deleted pods included. A step that was watched has the time of its receipt. One that was first
-- seen in a list has the API server's own time, in whole seconds.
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
--   created: When it was created.
--   first_rejected: When the scheduler first marked it Unschedulable. NULL if that was not seen.
--   bound: When it was given a node. NULL if it never was, or if nothing tells when.
--   node: Its node.
--   wait: Seconds from created to bound. NULL if it is unbound, or was seen to be created with a node.
--   phase: Its last phase.
--   deleted: When it was deleted, or when a list showed it gone.
CREATE VIEW pods AS
WITH lives AS MATERIALIZED (
    SELECT
        cluster, hash(namespace, name) AS key, max(position) AS position,
        min(time) FILTER (type = 'ADDED') AS added,
        min(position) FILTER (pod_condition = 'Unschedulable') AS rejection,
        min(position) FILTER (pod_condition = 'Unschedulable' AND type != 'LISTED') AS watched_rejection,
        min(time) FILTER (pod_condition = 'Unschedulable') AS rejection_seen,
        min(pod_condition_since) FILTER (pod_condition = 'Unschedulable') AS rejection_stated,
        min(position) FILTER (pod_node IS NOT NULL) AS binding,
        min(position) FILTER (pod_node IS NOT NULL AND type != 'LISTED') AS watched_binding,
        min(time) FILTER (pod_node IS NOT NULL) AS binding_seen,
        min(pod_condition_since) FILTER (pod_condition = 'Scheduled') AS binding_stated,
        min(position) AS first_position,
        min(time) AS first_seen
    FROM internal.objects
    WHERE kind = 'Pod'
    GROUP BY cluster, namespace, name, uid
),
timed AS (
    SELECT
        last.*,
        added IS NOT NULL AND binding = first_position AND watched_binding = binding AS created_with_node,
        coalesce(CASE WHEN added = first_seen THEN added END, internal.utc(pod_created)) AS created,
        CASE
            WHEN watched_rejection = rejection AND rejection > first_position THEN rejection_seen
            ELSE coalesce(internal.utc(rejection_stated), rejection_seen)
        END AS first_rejected,
        CASE
            WHEN watched_binding = binding AND (binding > first_position OR added IS NOT NULL) THEN binding_seen
            ELSE internal.utc(binding_stated)
        END AS bound
    FROM internal.objects AS last JOIN lives USING (cluster, position)
    WHERE kind = 'Pod'
),
-- Few pods go unseen, so they are picked out before anything is sorted.
lists AS MATERIALIZED (FROM internal.lists('Pod')),
vanished AS (
    SELECT missed.cluster, position, ended_at AS vanished_at
    FROM (
        SELECT cluster, position
        FROM lives JOIN (SELECT cluster, max(began) AS last_list FROM lists GROUP BY cluster) USING (cluster)
        WHERE position < last_list
    ) AS missed
    ASOF JOIN lists ON missed.cluster = lists.cluster AND position < began
),
replaced AS (
    SELECT cluster, position, lead(first_seen) OVER (PARTITION BY cluster, key ORDER BY position) AS replaced_at
    FROM lives SEMI JOIN (SELECT key FROM lives GROUP BY key HAVING count(*) > 1) USING (key)
)
SELECT
    cluster, namespace, name, namespace || '/' || name AS pod, uid, pod_owner AS owner, pod_scheduler AS scheduler,
    pod_priority AS priority, namespace || '/' || pod_policy AS policy,
    pod_requested::JSON::MAP(VARCHAR, DOUBLE) AS requests, pod_cpu AS cpu, pod_memory AS memory,
    created, first_rejected, bound, pod_node AS node,
    CASE WHEN created_with_node IS NOT true AND bound IS NOT NULL AND created IS NOT NULL
        THEN greatest(epoch_us(bound) - epoch_us(created), 0) / 1e6
    END AS wait,
    pod_phase AS phase, CASE WHEN type = 'DELETED' THEN time ELSE least(vanished_at, replaced_at) END AS deleted
FROM timed
LEFT JOIN vanished USING (cluster, position)
LEFT JOIN replaced USING (cluster, position)
