"""Reads the fold's record of preemptions back from a store."""

import msgspec

from pipeline.store.engine import literal
from pipeline.store.history import History
from pipeline.store.query import run_query
from streams.rows.preemption import PreemptionRow
from streams.timestamps import parse_time


def preemptions_of(history: History, cluster: str, pod: str) -> list[PreemptionRow]:
    """Those in which a pod of that name was the victim or the preemptor, oldest first."""
    columns = ", ".join(field.name for field in msgspec.structs.fields(PreemptionRow))
    sql = f"SELECT {columns} FROM internal.preemptions WHERE {literal(pod)} IN (victim, preemptor) ORDER BY ALL"
    rows = run_query(history.store, sql, cluster=cluster).rows
    return [PreemptionRow(parse_time(time), *rest) for time, *rest in rows]
