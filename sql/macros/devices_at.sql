-- The devices that ResourceSlices offered at the time t, with who held each. A shared device has a row for each claim.
--   cluster: The cluster's name in the store.
--   driver: The driver that publishes the device.
--   pool: The device's pool.
--   device: The device's name in that pool.
--   node: Its node. NULL for a device that several nodes can reach.
--   attributes: Its attributes as text, by domain/name.
--   capacity: Its capacities as numbers, by domain/name.
--   claim: The ResourceClaim that holds it, as namespace/name. NULL while none does; admin access holds nothing.
--   holder: The first pod for which that claim is reserved, as namespace/name.
--   holders: Every such pod.
--   share: How much of each capacity the claim takes of a shared device. NULL where it has the whole device.
--   slice: The ResourceSlice that lists the device.
CREATE MACRO devices_at(t) AS TABLE
WITH offered AS (
    SELECT devices.*, slices.name AS slice
    FROM internal.device_rows AS devices JOIN internal.state_at('ResourceSlice', t) AS slices USING (cluster, position)
    -- A driver replaces a pool by publishing its next generation.
    QUALIFY generation = max(generation) OVER (PARTITION BY devices.cluster, driver, pool)
),
held AS (
    SELECT allocations.*, claims.namespace || '/' || claims.name AS claim
    FROM internal.allocation_rows AS allocations
    JOIN internal.state_at('ResourceClaim', t) AS claims USING (cluster, position)
)
SELECT
    cluster, driver, pool, device, node, attributes, capacity, claim, pods[1] AS holder, coalesce(pods, []) AS holders,
    CASE WHEN is_shared THEN share END AS share, slice
FROM offered LEFT JOIN held USING (cluster, driver, pool, device)
