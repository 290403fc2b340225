-- The workload whose pods were waited for longest as victims. A preemption comes just before its nomination.
SELECT victims, sum(seconds), max(seconds)
FROM (
    SELECT DISTINCT uid, began, seconds, coalesce(victim_workload, 'Pod/' || victim) AS victims
    FROM in_window JOIN preemptions ON preemptor = pod AND node = detail
    WHERE cause = 'preemption' AND epoch_us(time) <= ended
)
GROUP BY victims
ORDER BY 2 DESC, 1
LIMIT 1
