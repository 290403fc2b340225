-- What each open finding has said, up to a time and in order.
SELECT finding_words FROM (${log})
WHERE type = 'ROW' AND kind = 'finding' AND time <= make_timestamptz(${time})
ORDER BY position
