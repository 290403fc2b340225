import json

import pytest

from tests.support.files import START, body, read

LINE = 'I0301 14:00:00.000000 1 schedule_one.go:7] "Unable to schedule pod; no fit; waiting" pod="a/p" err="full"'
AS_JSON = json.dumps(
    {"ts": START / 1000, "msg": "Unable to schedule pod; no fit; waiting", "pod": "a/p", "err": "full"}
)


@pytest.mark.parametrize("indent", [None, 8], ids=["json", "json-pretty"])
@pytest.mark.parametrize("message", [LINE, AS_JSON, list(f"\x1b[0m{LINE}".encode())], ids=["text", "JSON", "bytes"])
def test_journalctl_as_json(save, caplog, message, indent):
    entries = (
        {"__CURSOR": "s=1", "__REALTIME_TIMESTAMP": str(START), "MESSAGE": text}
        for text in ("Started kube-scheduler.service.", None, message)
    )
    (event,) = read(save("".join(json.dumps(entry, indent=indent) + "\n" for entry in entries)))
    assert (event.time, event.name, body(event)) == (START, "p", {"topic": "rejected", "text": "full"})
    assert not caplog.text


def test_a_line_copied_from_a_web_page(save):
    events = read(save(f"{LINE}\n" + LINE.replace(" ", "\N{NO-BREAK SPACE}")), log_year=2026)
    assert [event.name for event in events] == ["p", "p"]
