-- For each pod, the last time at which it was seen bound or deleted. That is looked for only up to a margin before the
-- last deletion of any pod, and not at all across a list of pods or nodes. A pod with an unreadable version is left out.
WITH changes AS MATERIALIZED (
    SELECT epoch_us(time) AS time, type, kind, uid, row_table, pod_node FROM (${log}) WHERE type != 'ROW' AND ${condition}
)
SELECT uid, max(time) FILTER (type = 'DELETED' OR pod_node IS NOT NULL) AS settled
FROM changes
WHERE kind = 'Pod' AND uid != ''
    AND time < (SELECT max(time) - ${margin} FROM changes WHERE kind = 'Pod' AND type = 'DELETED')
    AND NOT EXISTS (FROM changes WHERE type IN ('LIST_BEGIN', 'LIST_END') AND kind IN ('Pod', 'Node', '*'))
GROUP BY uid
HAVING settled IS NOT NULL AND bool_and(row_table IS NOT NULL)
