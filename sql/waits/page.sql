-- All that the waits page shows, as one row of lists, so that the view is worked out once. An empty cause or workload
-- stands for any. A pod that no controller made is its own workload.
WITH chosen AS MATERIALIZED (
    FROM (SELECT * REPLACE (coalesce(workload, 'Pod/' || pod) AS workload) FROM in_window)
    WHERE ${cause} IN ('', cause) AND ${workload} IN ('', lower(workload))
),
steps AS (SELECT ${start}::BIGINT AS start, ${step}::BIGINT AS step),
bars AS (
    SELECT bar, cause, sum(least(ended, start + (bar + 1) * step) - greatest(began, start + bar * step)) / 1e6 AS seconds
    FROM (SELECT *, unnest(range((began - start) // step, (ended - 1 - start) // step + 1)) AS bar FROM chosen, steps)
    GROUP BY bar, cause
),
causes AS (SELECT cause, sum(seconds) AS seconds, count(DISTINCT uid) AS pods FROM chosen GROUP BY cause),
workloads AS (
    SELECT workload, sum(seconds) AS seconds, count(DISTINCT uid) AS pods
    FROM chosen GROUP BY workload ORDER BY seconds DESC, workload LIMIT ${shown}::BIGINT
),
-- Every pod's wait is cut at the window's end, also if it was bound later.
lives AS MATERIALIZED (
    SELECT
        pod, uid, created, node, seconds, coalesce(bound, deleted) AS settled,
        coalesce(settled > getvariable('until'), node IS NULL) AS is_pending,
        (least(epoch_us(settled), ${stop}::BIGINT) - epoch_us(created)) / 1e6 AS waited
    FROM (SELECT uid, sum(seconds) AS seconds FROM chosen GROUP BY uid) JOIN pods USING (uid)
),
longest AS (FROM lives ORDER BY CASE WHEN ${cause} = '' THEN waited ELSE seconds END DESC, pod LIMIT ${shown}::BIGINT)
SELECT
    (SELECT list(bars ORDER BY bar) FROM bars) AS bars,
    (SELECT list(causes ORDER BY seconds DESC, cause) FROM causes) AS causes,
    (SELECT list(workloads ORDER BY seconds DESC, workload) FROM workloads) AS workloads,
    (SELECT list(longest ORDER BY CASE WHEN ${cause} = '' THEN waited ELSE seconds END DESC, pod) FROM longest) AS pods,
    (
        SELECT list(parts ORDER BY seconds DESC, cause) FROM (
            SELECT workload AS name, cause, sum(seconds) AS seconds FROM chosen SEMI JOIN workloads USING (workload) GROUP BY ALL
            UNION ALL
            SELECT uid, cause, sum(seconds) FROM chosen SEMI JOIN longest USING (uid) GROUP BY ALL
        ) AS parts
    ) AS parts,
    (SELECT count(DISTINCT workload) FROM chosen) AS workload_count,
    (SELECT count(*) FROM lives) AS pod_count,
    (SELECT median(waited) FROM lives) AS median
