-- Each victim's best row. The scheduler may preempt a pod again while it terminates, and the first time counts.
CREATE VIEW internal.preemptions AS
SELECT * FROM internal.preemption_rows
QUALIFY row_number() OVER (
    PARTITION BY cluster, victim, victim_uid
    ORDER BY preemptor IS NULL, victim_priority IS NULL, NOT is_reported, preempted, position
) = 1
