-- The waits, cut to the window and the namespace that were asked for. Times are in microseconds.
SELECT
    * EXCLUDE (began, ended, seconds),
    epoch_us(greatest(began, getvariable('since'))) AS began, epoch_us(least(ended, getvariable('until'))) AS ended,
    (epoch_us(least(ended, getvariable('until'))) - epoch_us(greatest(began, getvariable('since')))) / 1e6 AS seconds
FROM waits
WHERE waits.ended > getvariable('since') AND waits.began < getvariable('until') AND internal.in_namespace(namespace)
