"""`schedaudit`, with a fault at an exact record: FAULT is what happens, and FAULT_OFFSET after which record.

A signal from outside would mostly land before the first record or after the last.
"""

import os
import signal
import sys

from pipeline.cli.main import main
from pipeline.kafka.worker.partition_reader import PartitionReader

FAULT, OFFSET = os.environ["FAULT"], int(os.environ["FAULT_OFFSET"])
take = PartitionReader.take


def take_then_fail(reader, batch):
    offset = reader.offset
    take(reader, batch)
    if offset == OFFSET - 2:
        reader.commit()
    if offset != OFFSET:
        return
    if FAULT == "error":
        raise RuntimeError("planted")
    if FAULT == "kill after one cluster's commit":
        reader.feeds[batch.cluster].commit()
    if FAULT == "kill before delivery":
        reader.commit()
    os.kill(os.getpid(), signal.SIGKILL)


PartitionReader.take = take_then_fail
if FAULT == "kill after one cluster's commit":
    PartitionReader.commit_due = False  # or the others might commit first
sys.exit(main())
