-- The objects that were created, changed or deleted in the window, by the time of their first change. `both` means
-- created and deleted. Events, Leases and updates that no verdict reads are left out. What changed during a gap shows
-- when a list reveals it.
--   kind: VARCHAR. Only this kind, such as Node.
--   limit: BIGINT = 200. How many objects.
WITH seen AS NOT MATERIALIZED (
    SELECT cluster, position, time, type, kind, namespace, name, uid, resource_version, inert, actor
    FROM internal.objects
    WHERE kind NOT IN ('Event', 'Lease', 'KueueLease') AND kind = coalesce(getvariable('kind'), kind)
        AND time <= getvariable('until')
        AND (namespace = '' OR internal.in_namespace(namespace))
),
marks AS (
    SELECT cluster, position, time, type, kind FROM internal.log
    WHERE bounds_list AND time <= getvariable('until')
),
lists AS MATERIALIZED (
    SELECT cluster, kinds.kind, position AS ended, time AS ended_at, lag(position) OVER same_kind AS began
    FROM (SELECT DISTINCT cluster, kind FROM seen) AS kinds JOIN marks USING (cluster)
    WHERE marks.kind IN (kinds.kind, '*')
    WINDOW same_kind AS (PARTITION BY cluster, kinds.kind ORDER BY position)
    QUALIFY type = 'LIST_END' AND lag(type) OVER same_kind = 'LIST_BEGIN'
),
revealed AS (
    -- The first list shows how things were, and is no change. A later one is, where it shows a new version.
    SELECT listed.cluster, listed.position, true AS is_news
    FROM (
        FROM seen JOIN (SELECT cluster, kind, min(ended) AS first_ended FROM lists GROUP BY ALL) USING (cluster, kind)
        WHERE type = 'LISTED' AND position > first_ended AND time >= getvariable('since')
    ) AS listed
    ANTI JOIN seen AS earlier ON earlier.cluster = listed.cluster AND earlier.uid = listed.uid
        AND earlier.resource_version = listed.resource_version AND earlier.position < listed.position
),
node_updates AS (
    SELECT
        cluster, position, uid,
        hash(node.metadata, node.spec, node.status.allocatable, node.status.nodeInfo, features) AS facts
    FROM (
        SELECT
            cluster, position, uid, internal.parse_node(object) AS node,
            try_cast(object AS JSON) ->> '$.status.declaredFeatures' AS features
        FROM internal.objects
        WHERE kind = 'Node' AND kind = coalesce(getvariable('kind'), kind) AND NOT inert AND time <= getvariable('until')
    )
),
image_pulls AS (
    -- Only scores read a node's images, and every rollout changes them.
    SELECT cluster, position, true AS is_pull FROM node_updates
    WINDOW life AS (PARTITION BY cluster, uid ORDER BY position)
    QUALIFY facts = lag(facts) OVER life
),
judged AS (
    SELECT seen.*, time >= getvariable('since') AND (
        type IN ('ADDED', 'DELETED') OR type = 'MODIFIED' AND NOT inert AND is_pull IS NULL OR is_news IS NOT NULL
    ) AS counts
    FROM seen LEFT JOIN revealed USING (cluster, position) LEFT JOIN image_pulls USING (cluster, position)
),
objects AS (
    SELECT
        cluster, kind, namespace, name, max(position) AS last_position, count(*) FILTER (counts) AS changes,
        min(time) FILTER (counts) AS first_change,
        coalesce(min(position) FILTER (counts AND type IN ('ADDED', 'LISTED')) = min(position), false) AS created,
        coalesce(max(position) FILTER (type = 'DELETED') = max(position), false) AS deleted,
        arg_max(actor, position) FILTER (counts AND actor != '') AS last_actor
    FROM judged
    GROUP BY cluster, kind, namespace, name
),
with_vanished AS (
    SELECT o.*, if(NOT deleted AND ended_at >= getvariable('since'), ended_at, NULL) AS vanished
    FROM objects AS o ASOF LEFT JOIN lists AS l ON o.cluster = l.cluster AND o.kind = l.kind AND last_position < began
)
SELECT
    cluster, coalesce(first_change, vanished) AS time, concat_ws('/', kind, nullif(namespace, ''), name) AS object,
    CASE
        WHEN deleted OR vanished IS NOT NULL THEN if(created, 'both', 'deleted')
        ELSE if(created, 'created', 'changed')
    END AS change,
    changes + (vanished IS NOT NULL)::BIGINT AS changes,
    last_actor AS actor
FROM with_vanished
WHERE first_change IS NOT NULL OR vanished IS NOT NULL
ORDER BY 2, 1, 3
LIMIT getvariable('limit')
