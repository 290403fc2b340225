-- The view pods, with when each pod and its binding were first seen, and whether its creation was.
CREATE VIEW internal.pods AS
WITH lives AS MATERIALIZED (
    SELECT
        cluster, hash(namespace, name) AS key,
        -- The deletion of a pod that a list found to be gone tells nothing else of it.
        coalesce(max(position) FILTER (type != 'DELETED' OR row_table IS NOT NULL), max(position)) AS position,
        CASE WHEN max(position) FILTER (type = 'DELETED') = max(position) THEN max(time) END AS deletion,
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
        min(time) AS first_seen,
        -- An owner that is deleted before its pod, or listed after it, no longer leads to the top one.
        arg_max(pod_workload, position) FILTER (split_part(pod_workload, '/', 1) != split_part(pod_owner, '/', 1))
            AS top_owner
    FROM internal.objects
    WHERE kind = 'Pod'
    GROUP BY cluster, namespace, name, uid
),
timed AS (
    SELECT
        last.*, deletion, first_seen, binding_seen, coalesce(added = first_seen, false) AS is_watched,
        coalesce(top_owner, pod_workload) AS workload,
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
    pod_phase AS phase, coalesce(deletion, least(vanished_at, replaced_at)) AS deleted,
    workload, first_seen, binding_seen, is_watched
FROM timed
LEFT JOIN vanished USING (cluster, position)
LEFT JOIN replaced USING (cluster, position)
