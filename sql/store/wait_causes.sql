-- The cause of each wait that was under way at a time. A row holds from its beginning on, whatever earlier rows said.
SELECT wait_uid, arg_max_null(wait_cause, wait_number) AS cause
FROM (${log})
WHERE type = 'ROW' AND kind = 'wait' AND wait_began <= make_timestamptz(${time})
GROUP BY wait_uid
HAVING cause IS NOT NULL
