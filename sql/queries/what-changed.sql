-- The objects that were created, changed or deleted in the window: nodes first, then policies, workloads and last pods,
-- each by the time of its first change. `fields` says what changed, and `both` means created and deleted. Events, Leases
-- and updates that no verdict reads are left out. What changed during a gap shows when a list reveals it.
--   kind: VARCHAR. Only this kind, such as Node.
--   limit: BIGINT = 200. How many objects.
WITH seen AS NOT MATERIALIZED (
    SELECT cluster, position, time, type, kind, namespace, name, uid, resource_version, inert, actor
    FROM internal.objects
    WHERE kind NOT IN ('Event', 'Lease', 'KueueLease', 'KarpenterLease') AND kind = coalesce(getvariable('kind'), kind)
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
),
shown AS MATERIALIZED (
    SELECT
        *, coalesce(first_change, vanished) AS time,
        CASE
            WHEN kind = 'Node' THEN 1
            WHEN regexp_matches(kind, '(Policy|Class|Queue|Flavor|Pool|Rule|Budget|Range|Namespace)$') THEN 2
            WHEN kind IN ('Deployment', 'StatefulSet', 'DaemonSet') THEN 3
            WHEN kind IN ('Job', 'ReplicaSet', 'ReplicationController', 'Workload') THEN 4
            WHEN kind != 'Pod' THEN 5
            ELSE 6
        END AS rank
    FROM with_vanished
    WHERE first_change IS NOT NULL OR vanished IS NOT NULL
    ORDER BY rank, time, cluster, kind, namespace, name
    LIMIT getvariable('limit')
),
-- Only the objects that are shown are parsed, and only their first edits.
edits AS MATERIALIZED (
    SELECT cluster, kind, namespace, name, position, previous
    FROM (
        SELECT *, lag(position) OVER (PARTITION BY cluster, kind, namespace, name, uid ORDER BY position) AS previous
        FROM judged SEMI JOIN shown USING (cluster, kind, namespace, name)
    )
    WHERE counts AND type != 'DELETED' AND previous IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY cluster, kind, namespace, name ORDER BY position) <= 20
),
versions AS MATERIALIZED (
    SELECT cluster, position, try_cast(object AS JSON) AS object
    FROM internal.objects
    SEMI JOIN (SELECT cluster, unnest([position, previous]) AS position FROM edits) USING (cluster, position)
),
leaves AS MATERIALIZED (
    FROM (
        SELECT cluster, position, replace(leaf.fullkey[3:], '"', '') AS field, leaf.atom ->> '$' AS value
        FROM versions, json_tree(object) AS leaf
    )
    WHERE value IS NOT NULL
        AND NOT regexp_matches(field, '^(kind$|apiVersion$|spec\.taints)')
        AND (NOT starts_with(field, 'metadata.') OR regexp_matches(field, '^metadata\.(labels|deletionTimestamp)'))
        AND (
            NOT starts_with(field, 'status.')
            OR regexp_matches(field, '^status\.(allocatable\.|phase$|nominatedNodeName$|admission\.clusterQueue$)')
        )
    -- These are lists, in which an item's place means nothing.
    UNION ALL
    SELECT
        cluster, position, 'spec.taints',
        concat_ws('=', taint ->> 'key', nullif(taint ->> 'value', '')) || ':' || (taint ->> 'effect')
    FROM (SELECT cluster, position, unnest(json_extract(object, '$.spec.taints[*]')) AS taint FROM versions)
    UNION ALL
    SELECT cluster, position, 'status.conditions.' || (condition ->> 'type'), condition ->> 'status'
    FROM (SELECT cluster, position, unnest(json_extract(object, '$.status.conditions[*]')) AS condition FROM versions)
    WHERE (condition ->> 'type') IN ('Ready', 'PodScheduled', 'ReplicaFailure')
),
differences AS (
    SELECT
        cluster, kind, namespace, name, position, field,
        string_agg(left(value, 100), ', ' ORDER BY value) FILTER (was) AS before,
        string_agg(left(value, 100), ', ' ORDER BY value) FILTER (NOT was) AS after
    FROM (
        SELECT edits.*, field, value, bool_or(leaves.position = previous) AS was
        FROM (SELECT *, unnest([position, previous]) AS side FROM edits) AS edits
        JOIN leaves ON leaves.cluster = edits.cluster AND leaves.position = side
        GROUP BY edits.cluster, kind, namespace, name, edits.position, previous, side, field, value
        QUALIFY count(*) OVER (PARTITION BY edits.cluster, edits.position, field, value) = 1
    )
    GROUP BY ALL
),
described AS (
    SELECT cluster, kind, namespace, name, list(
        field || ': ' || coalesce(before || ' -> ' || after, '+' || after, '-' || before) ORDER BY position, field
    ) AS texts
    FROM differences
    GROUP BY ALL
)
SELECT
    cluster, time, concat_ws('/', kind, nullif(namespace, ''), name) AS object,
    CASE
        WHEN deleted OR vanished IS NOT NULL THEN if(created, 'both', 'deleted')
        ELSE if(created, 'created', 'changed')
    END AS change,
    changes + (vanished IS NOT NULL)::BIGINT AS changes,
    last_actor AS actor,
    array_to_string(texts[:12], '; ') || if(len(texts) > 12 OR changes > 21, '; and more', '') AS fields
FROM shown LEFT JOIN described USING (cluster, kind, namespace, name)
ORDER BY rank, time, 1, 3
