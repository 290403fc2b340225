-- One row per interval in which something could not be seen.
--   cluster: The cluster's name in the store.
--   kind: A kind of object, Metric/NAME, or * for every kind.
--   began: When sight was lost.
--   ended: When it came back. NULL if it has not.
--   seconds: How long that took.
--   reason: One word from the source, such as forbidden. unhealthy is a watch not known to be alive, and silence is over 5 s without a tick.
--   message: What the source said.
--   lost: Changes from that interval may be gone for good.
CREATE VIEW gaps AS
WITH latest AS (
    FROM internal.gap_rows
    QUALIFY row_number() OVER (PARTITION BY cluster, kind, reason, began ORDER BY position DESC, ended IS NULL) = 1
)
SELECT
    cluster, kind, began, ended, (epoch_us(ended) - epoch_us(began)) / 1e6 AS seconds, reason,
    nullif(message, '') AS message, lost
FROM latest JOIN internal.manifests USING (cluster)
WHERE coalesce(ended >= cut_time, true)
