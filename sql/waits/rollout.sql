-- A workload's pods, oldest first, each with the stretches of its wait.
SELECT pods.owner, epoch_us(pods.created), list((cause, coalesce(detail, ''), began, ended)) FILTER (cause IS NOT NULL)
FROM pods LEFT JOIN in_window USING (uid)
WHERE pods.workload = ${workload} AND pods.created <= getvariable('until')
GROUP BY uid, pods.owner, pods.created
ORDER BY pods.created, uid
