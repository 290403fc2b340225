"""The model of admission against answers that real Kueue gave in `make differential`."""

import gzip
import json
from pathlib import Path

import pytest

from tests.differential.admissions import AdmissionTally, compare

CASES = sorted((Path(__file__).parents[1] / "admission_answers").glob("*.json.gz"))


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_the_model_gives_kueues_answers(case):
    tally = compare(json.loads(gzip.decompress(case.read_bytes())), AdmissionTally())
    assert tally.differences == []
    assert tally.outcomes["unknown"] < tally.pods / 20
    assert min(tally.outcomes[each] for each in ("admitted", "admitted on borrowed quota", "refused for quota")) > 0
