-- A pod that no controller made stands for itself.
SELECT
    cause, coalesce(detail, ''), namespace, coalesce(workload, 'Pod/' || pod), sum(seconds),
    coalesce(sum(seconds) FILTER (scale_up), 0), list(DISTINCT hash(uid)),
    arg_max(pod, (seconds, pod)), arg_max(began, (seconds, pod)), arg_max(ended, (seconds, pod))
FROM in_window
GROUP BY ALL
ORDER BY 5 DESC, 1, 2, 4
