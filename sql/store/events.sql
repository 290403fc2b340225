-- An event's position and mark, then the fields of streams.events.Event in order.
SELECT
    position, inert, epoch_us(time), type, kind, namespace, name, uid, resource_version, encode(object), actor, epoch, seq
FROM (${log})
WHERE type != 'ROW' AND ${condition}
ORDER BY position
