-- The pods that were waiting for one resource when most were, and the middle of that time.
WITH wanting AS MATERIALIZED (FROM in_window WHERE cause = 'capacity' AND detail = ${resource}),
steps AS (
    SELECT time, sum(sum(step)) OVER (ORDER BY time) AS pods, lead(time) OVER (ORDER BY time) AS until
    FROM (SELECT began AS time, 1 AS step FROM wanting UNION ALL SELECT ended, -1 FROM wanting)
    GROUP BY time
),
peak AS (SELECT (time + until) // 2 AS moment FROM steps ORDER BY pods DESC, time LIMIT 1)
SELECT moment, pod FROM wanting, peak WHERE moment BETWEEN began AND ended ORDER BY seconds DESC, pod
