"""On random clusters, no diagnosis is a broken sentence, and "likewise" is said only of nodes with the same reason."""

import re

import pytest

from pipeline.sources.files import read_files
from streams.processor import Processor
from tests.support.command import ROOT

CLUSTERS = [
    *sorted(ROOT.glob("tests/fit_answers/*/cluster.json.gz"))[::2],
    ROOT / "tests/device_answers/v1.36.1.json.gz",
]
BROKEN = re.compile(
    r"  |\bNone\b|\(\)|[{}]| [.,;](?: |$)|\.\.(?!\.)|[,;:]\.|\b(?:since|by|and|of|on|to|with|for) (?:took|[.,;)])"
)
QUOTED = re.compile(r"`[^`]*`")
LIKEWISE = re.compile(r"\(likewise ([^)]*?)(?: and [\d,]+ more)?\)")


@pytest.mark.parametrize("path", CLUSTERS, ids=lambda path: path.parent.name)
def test_every_sentence_is_whole_and_true(path):
    processor = Processor("test")
    for event in read_files([str(path)]):
        processor.apply(event)
    diagnoser, nodes, likened = processor.diagnoser(), processor.cluster.nodes, 0
    for key in processor.unbound_pods():
        found = diagnoser.diagnose_pod(key)
        text = QUOTED.sub("quoted", found.text.partition("The scheduler last said")[0].strip())
        assert (BROKEN.findall(text), text[-1], text.count("(")) == ([], ".", text.count(")")), text
        for likewise in LIKEWISE.finditer(text):
            before = text[: likewise.start()]
            subject = re.findall(r"(\S+) fits no node", before)[-1]  # the chain may have come to another pod
            verdicts = diagnoser.explain_pod(subject).nodes
            reasons = {it.node: {QUOTED.sub("quoted", reason.message) for reason in it.reasons} for it in verdicts}
            clause = re.split(r"; and |, but |fits no node: ", before)[-1]
            named = next(word for word in re.findall(r"[\w-]+", clause) if word in nodes)
            shared = set.intersection(reasons[named], *(reasons[other] for other in likewise[1].split(", ")))
            # A taint is told in other words, and may be without its value and effect.
            assert any(re.sub(r"has the untolerated (taint [^=:]+).*", r"\1", it) in clause for it in shared), text
            likened += 1
    assert likened
