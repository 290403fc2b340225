-- One pod's stretches, in order.
SELECT began, ended, seconds, cause, coalesce(detail, ''), scale_up FROM in_window WHERE uid = ${uid} ORDER BY began
