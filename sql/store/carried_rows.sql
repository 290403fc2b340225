-- Of the rows before a cut, those that still say something after it.
WITH lines AS NOT MATERIALIZED (${log}),
log AS NOT MATERIALIZED (FROM lines WHERE type != 'ROW'),
marks AS (SELECT position, type, kind FROM log WHERE bounds_list),
kinds AS (SELECT DISTINCT kind FROM log),
lists AS (
    SELECT kind, max(began) AS began
    FROM (
        SELECT kinds.kind, type, lag(type) OVER same_kind AS previous, lag(position) OVER same_kind AS began
        FROM kinds JOIN marks ON marks.kind IN (kinds.kind, '*')
        WINDOW same_kind AS (PARTITION BY kinds.kind ORDER BY position)
    )
    WHERE type = 'LIST_END' AND previous = 'LIST_BEGIN'
    GROUP BY kind
),
alive AS (
    SELECT kind, max(position) AS position, arg_max(uid, position) AS uid
    FROM log LEFT JOIN lists USING (kind)
    WHERE type IN ('ADDED', 'MODIFIED', 'DELETED', 'LISTED') AND kind != 'Event' AND position > coalesce(began, -1)
    GROUP BY kind, namespace, name
    HAVING arg_max(type, position) != 'DELETED'
),
wanted AS (
    SELECT position FROM alive
    UNION ALL
    -- The pods view takes its times from these.
    SELECT unnest([
        min(position),
        min(position) FILTER (pod_condition = 'Unschedulable'),
        min(position) FILTER (pod_node IS NOT NULL)
    ])
    FROM log
    WHERE kind = 'Pod' AND uid IN (SELECT uid FROM alive WHERE kind = 'Pod')
    GROUP BY uid
    UNION ALL
    SELECT max(position) FROM log
    WHERE type IN ('LIST_BEGIN', 'LIST_END', 'GAP', 'RESUMED', 'PARTIAL', 'METRICS')
    GROUP BY type, kind, name, CASE WHEN type = 'LIST_BEGIN' THEN object END
    UNION ALL
    SELECT max(position) FROM log WHERE type = 'CONFIG' GROUP BY object
)
FROM lines
WHERE CASE WHEN type = 'ROW' AND uid != '' THEN uid IN (SELECT uid FROM alive) ELSE position IN (FROM wanted) END
