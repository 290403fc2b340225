"""The pods with devices from two clusters of `make differential`, on releases that CI does not install."""

import gzip
import json
import re

import pytest

from pipeline.export.anonymize.rewriting import Anonymizer
from pipeline.sources.files import read_files
from tests.differential.compare import Tally, compare
from tests.export.test_anonymize import same_verdicts
from tests.support.command import ROOT

CASES = sorted((ROOT / "tests" / "device_answers").glob("*.json.gz"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.name)
def test_the_engine_gives_the_real_schedulers_answers(path):
    tally = compare(json.loads(gzip.decompress(path.read_bytes())), Tally())
    assert not tally.differences, "\n".join(tally.differences)
    assert tally.sole_objections["DynamicResources"] > 300


def test_anonymizing_leaves_no_word_of_a_selector_and_changes_no_verdict():
    log = [event for event in read_files([str(CASES[1])]) if not re.fullmatch(r"devices-\d*[1-79]", event.name)]
    found = {verdict for nodes in same_verdicts(log).values() for verdict in nodes.values()}
    assert {"fits", "no-fit"} <= found
    text = b"".join(bytes(event.object) for event in map(Anonymizer(log).event, log)).decode()
    assert not re.findall(r"example\.com|gpu|gold|firmware|bandwidth|numa|slot|1\.10\.0", text)
