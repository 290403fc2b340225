-- All that the waits page shows, as one row of lists, so that the view is worked out once. An empty cause, detail or
-- workload stands for any. A pod that no controller made is its own workload. Every figure is of the chosen rows alone.
WITH chosen AS MATERIALIZED (
    SELECT *, {'workload': workload, 'at': make_timestamptz((began + ended) // 2)} AS middle
    FROM (SELECT * REPLACE (coalesce(workload, 'Pod/' || pod) AS workload) FROM in_window)
    WHERE ${cause} IN ('', cause) AND ${detail} IN ('', lower(detail)) AND ${workload} IN ('', lower(workload))
),
steps AS (SELECT ${start}::BIGINT AS start, ${step}::BIGINT AS step),
bars AS (
    SELECT bar, cause, sum(least(ended, start + (bar + 1) * step) - greatest(began, start + bar * step)) / 1e6 AS seconds
    FROM (SELECT *, unnest(range((began - start) // step, (ended - 1 - start) // step + 1)) AS bar FROM chosen, steps)
    GROUP BY bar, cause
),
causes AS (SELECT cause, sum(seconds) AS seconds, count(DISTINCT uid) AS pods FROM chosen GROUP BY cause),
-- `worst` is the middle of the longest stretch, which is the moment to diagnose.
details AS (
    SELECT cause, detail, sum(seconds) AS seconds, count(DISTINCT uid) AS pods, arg_max(middle, (seconds, uid)) AS worst
    FROM chosen GROUP BY cause, detail ORDER BY seconds DESC, cause, detail LIMIT ${shown}::BIGINT
),
workloads AS (
    SELECT workload, sum(seconds) AS seconds, count(DISTINCT uid) AS pods, arg_max(middle, (seconds, uid)) AS worst
    FROM chosen GROUP BY workload ORDER BY seconds DESC, workload LIMIT ${shown}::BIGINT
),
-- A Workload that waits in Kueue has no pod.
waiters AS MATERIALIZED (SELECT uid, sum(seconds) AS seconds, arg_max(middle, seconds) AS worst FROM chosen GROUP BY uid),
longest AS (
    SELECT
        pod, uid, created, node, seconds, worst, coalesce(bound, deleted) AS settled,
        coalesce(settled > getvariable('until'), node IS NULL) AS is_pending
    FROM waiters JOIN pods USING (uid) ORDER BY seconds DESC, pod LIMIT ${shown}::BIGINT
)
SELECT
    (SELECT list(bars ORDER BY bar) FROM bars) AS bars,
    (SELECT list(causes ORDER BY seconds DESC, cause) FROM causes) AS causes,
    (SELECT list(details ORDER BY seconds DESC, cause, detail) FROM details) AS details,
    (SELECT list(workloads ORDER BY seconds DESC, workload) FROM workloads) AS workloads,
    (SELECT list(longest ORDER BY seconds DESC, pod) FROM longest) AS pods,
    (
        SELECT list(parts ORDER BY seconds DESC, cause) FROM (
            SELECT workload AS name, cause, sum(seconds) AS seconds FROM chosen SEMI JOIN workloads USING (workload) GROUP BY ALL
            UNION ALL
            SELECT uid, cause, sum(seconds) FROM chosen SEMI JOIN longest USING (uid) GROUP BY ALL
        ) AS parts
    ) AS parts,
    (SELECT count(DISTINCT workload) FROM chosen) AS workload_count,
    (SELECT count(*) FROM waiters) AS pod_count,
    (SELECT median(seconds) FROM waiters) AS median
