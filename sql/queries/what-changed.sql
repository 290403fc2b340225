-- The objects that were created, changed or deleted in the window: nodes first, then policies, workloads and last pods,
-- each by the time of its first change. `fields` says what changed, and `both` means created and deleted. Events, Leases
-- and updates that no verdict reads are left out. What changed during a gap shows when a list reveals it.
--   kind: VARCHAR. Only this kind, such as Node.
--   limit: BIGINT = 200. How many objects.
WITH seen AS NOT MATERIALIZED (
    SELECT cluster, position, time, type, kind, namespace, name, uid, resource_version, inert, actor
    FROM internal.objects
    WHERE kind NOT IN ('Event', 'Lease', 'KueueLease', 'KarpenterLease')
        AND (getvariable('kind') IS NULL OR kind = getvariable('kind')) AND time <= getvariable('until')
        AND (namespace = '' OR internal.in_namespace(namespace))
),
marks AS (
    SELECT cluster, position, time, type, kind FROM internal.log
    WHERE bounds_list AND time <= getvariable('until')
),
kinds AS MATERIALIZED (
    SELECT cluster, kind, min(position) AS first_seen, max(position) FILTER (type = 'LISTED') AS last_listed
    FROM seen GROUP BY ALL
),
lists AS MATERIALIZED (
    SELECT kinds.*, position AS ended, time AS ended_at, lag(position) OVER same_kind AS began
    FROM kinds JOIN marks USING (cluster)
    WHERE marks.kind IN (kinds.kind, '*')
    WINDOW same_kind AS (PARTITION BY cluster, kinds.kind ORDER BY position)
    QUALIFY type = 'LIST_END' AND lag(type) OVER same_kind = 'LIST_BEGIN'
),
revealed AS MATERIALIZED (
    -- The first list shows how things were, and is no change. A later one is, where it shows a new version.
    SELECT listed.cluster, listed.position, true AS is_news
    FROM (
        FROM seen JOIN (
            SELECT cluster, kind, min(ended) AS first_ended FROM lists WHERE ended < last_listed GROUP BY ALL
        ) USING (cluster, kind)
        WHERE type = 'LISTED' AND position > first_ended AND time >= getvariable('since')
    ) AS listed
    ANTI JOIN seen AS earlier ON earlier.cluster = listed.cluster AND earlier.uid = listed.uid
        AND earlier.resource_version = listed.resource_version AND earlier.position < listed.position
),
node_objects AS MATERIALIZED (
    SELECT cluster, position, uid, type = 'MODIFIED' AND time >= getvariable('since') AS is_update, object
    FROM internal.objects
    WHERE kind = 'Node' AND coalesce(getvariable('kind'), 'Node') = 'Node' AND NOT inert AND time <= getvariable('until')
),
node_updates AS (
    SELECT
        cluster, position, uid,
        hash(node.metadata, node.spec, node.status.allocatable, node.status.nodeInfo, features) AS facts
    FROM (
        SELECT
            cluster, position, uid, internal.parse_node(object) AS node,
            try_cast(object AS JSON) ->> '$.status.declaredFeatures' AS features
        FROM node_objects SEMI JOIN (SELECT cluster, uid FROM node_objects WHERE is_update) USING (cluster, uid)
    )
),
image_pulls AS MATERIALIZED (
    -- Only scores read a node's images, and every rollout changes them.
    SELECT cluster, position, true AS is_pull FROM node_updates
    WINDOW life AS (PARTITION BY cluster, uid ORDER BY position)
    QUALIFY facts = lag(facts) OVER life
),
judged AS NOT MATERIALIZED (
    SELECT seen.*, time >= getvariable('since') AND (
        type IN ('ADDED', 'DELETED') OR type = 'MODIFIED' AND NOT inert AND is_pull IS NULL OR is_news IS NOT NULL
    ) AS counts
    FROM seen LEFT JOIN revealed USING (cluster, position) LEFT JOIN image_pulls USING (cluster, position)
),
gone AS (
    -- A list shows that an object is gone by leaving it out.
    SELECT o.cluster, o.kind, namespace, name, ended_at AS vanished
    FROM (
        SELECT cluster, kind, namespace, name, max(position) AS last_position, arg_max(type, position) AS last_type
        FROM seen
        SEMI JOIN (FROM lists WHERE began > first_seen AND ended_at >= getvariable('since')) USING (cluster, kind)
        GROUP BY ALL
    ) AS o
    ASOF JOIN lists AS l ON o.cluster = l.cluster AND o.kind = l.kind AND last_position < began
    WHERE last_type != 'DELETED' AND ended_at >= getvariable('since')
),
shown AS MATERIALIZED (
    SELECT
        cluster, kind, namespace, name, min(vanished) AS vanished, coalesce(min(changed), min(vanished)) AS time,
        CASE
            WHEN kind = 'Node' THEN 1
            WHEN regexp_matches(kind, '(Policy|Class|Queue|Flavor|Pool|Rule|Budget|Range|Namespace)$') THEN 2
            WHEN kind IN ('Deployment', 'StatefulSet', 'DaemonSet') THEN 3
            WHEN kind IN ('Job', 'ReplicaSet', 'ReplicationController', 'Workload') THEN 4
            WHEN kind != 'Pod' THEN 5
            ELSE 6
        END AS rank
    FROM (SELECT cluster, kind, namespace, name, time AS changed FROM judged WHERE counts UNION ALL BY NAME FROM gone)
    GROUP BY cluster, kind, namespace, name
    ORDER BY rank, time, cluster, kind, namespace, name
    LIMIT getvariable('limit')
),
-- Only the objects that are shown are summed up, and only their first edits are parsed.
lives AS MATERIALIZED (
    SELECT * EXCLUDE (resource_version) FROM judged SEMI JOIN shown USING (cluster, kind, namespace, name)
),
summaries AS (
    SELECT
        cluster, kind, namespace, name, count(*) FILTER (counts) AS changes,
        coalesce(min(position) FILTER (counts AND type IN ('ADDED', 'LISTED')) = min(position), false) AS created,
        arg_max(type, position) = 'DELETED' AS deleted,
        arg_max(actor, position) FILTER (counts AND actor != '') AS last_actor
    FROM lives
    GROUP BY ALL
),
edits AS MATERIALIZED (
    SELECT cluster, kind, namespace, name, position, previous
    FROM (
        SELECT *, lag(position) OVER (PARTITION BY cluster, kind, namespace, name, uid ORDER BY position) AS previous
        FROM lives
    )
    WHERE counts AND type != 'DELETED' AND previous IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY cluster, kind, namespace, name ORDER BY position) <= 20
),
versions AS MATERIALIZED (
    SELECT cluster, position, try_cast(object AS JSON) AS object
    FROM internal.objects
    SEMI JOIN (SELECT DISTINCT kind FROM edits) USING (kind)  -- so that the row groups of other kinds are not read
    SEMI JOIN (SELECT cluster, unnest([position, previous]) AS position FROM edits) USING (cluster, position)
),
sides AS MATERIALIZED (
    -- Each edit's old and new version, without the parts in which they agree.
    SELECT
        cluster, position, unnest([true, false]) AS was,
        unnest([json_merge_patch_diff(after, before), json_merge_patch_diff(before, after)]) AS object
    FROM (
        SELECT edits.cluster, edits.position, coalesce(old.object, '{}') AS before, coalesce(new.object, '{}') AS after
        FROM edits
        JOIN versions AS old ON old.cluster = edits.cluster AND old.position = previous
        JOIN versions AS new ON new.cluster = edits.cluster AND new.position = edits.position
    )
),
leaves AS (
    FROM (
        SELECT cluster, position, was, replace(leaf.fullkey[3:], '"', '') AS field, leaf.atom ->> '$' AS value
        FROM sides, json_tree(object) AS leaf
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
        cluster, position, was, 'spec.taints',
        concat_ws('=', taint ->> 'key', nullif(taint ->> 'value', '')) || ':' || (taint ->> 'effect')
    FROM (SELECT *, unnest(json_extract(object, '$.spec.taints[*]')) AS taint FROM sides)
    UNION ALL
    SELECT cluster, position, was, 'status.conditions.' || (condition ->> 'type'), condition ->> 'status'
    FROM (SELECT *, unnest(json_extract(object, '$.status.conditions[*]')) AS condition FROM sides)
    WHERE (condition ->> 'type') IN ('Ready', 'PodScheduled', 'ReplicaFailure')
),
differences AS (
    SELECT
        cluster, kind, namespace, name, position, field,
        string_agg(left(value, 100), ', ' ORDER BY value) FILTER (was) AS before,
        string_agg(left(value, 100), ', ' ORDER BY value) FILTER (NOT was) AS after
    FROM edits JOIN (
        SELECT cluster, position, field, value, bool_or(was) AS was FROM leaves
        GROUP BY ALL HAVING bool_or(leaves.was) = bool_and(leaves.was)
    ) USING (cluster, position)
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
FROM shown JOIN summaries USING (cluster, kind, namespace, name) LEFT JOIN described USING (cluster, kind, namespace, name)
ORDER BY rank, time, 1, 3
