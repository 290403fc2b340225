import json

import pytest

from pipeline.alerts.grouping import FiringAlerts
from pipeline.alerts.once import deliver_once
from pipeline.alerts.sinks.slack import SlackSink, render
from tests.support.alerting import ended, finding, messages, settings, slack_texts
from tests.support.receiver import Receiver

(SLACK,) = settings(slack="http://127.0.0.1:1", external_url="https://audit.example/").sinks


def test_many_replicas_read_as_one_line_with_the_count():
    replicas = [finding(f"web-{n:03}") for n in range(500)]
    firing, resolved = (render(message, SLACK) for message in messages([*replicas, *map(ended, replicas)]))
    assert firing["text"] == "🟠 requeue-miss in prod: 500 findings"
    assert resolved["text"] == "✅ Resolved: requeue-miss in prod: 500 findings"
    shown = "\n".join(text["text"] for text in slack_texts(firing))
    for fact in ("default/web-009 and 490 more", "Cause: Node/n1", replicas[0].summary, replicas[0].advice):
        assert fact in shown
    assert "Lasted: 5 min" in [text["text"] for text in slack_texts(resolved)]


@pytest.mark.parametrize("text", ["<!channel>", "<@U024BE7LH>", "@here", "<https://other.example|Evidence>"])
def test_text_from_a_cluster_neither_mentions_nor_links(text):
    fields = dict.fromkeys(("cluster", "pod", "node", "policy", "cause", "summary", "advice"), text)
    one = finding(**fields)
    for message in messages([one, ended(one)]):
        body = render(message, SLACK)
        marked_up = [each["text"] for each in slack_texts(body) if each["type"] == "mrkdwn"]
        assert marked_up == [f"<https://audit.example/findings/{one.id}|Evidence and timeline>"]
        assert not {"<", "@"} & set(json.dumps(body).replace(marked_up[0], ""))
        assert body["mrkdwn"] is False


@pytest.mark.parametrize("character", ["x", "<", "😀", "\n", "\ud800"])
def test_long_text_stays_within_slacks_limits(character):
    fields = dict.fromkeys(("cluster", "pod", "node", "policy", "cause", "summary", "advice"), character * 50_000)
    body = render(messages([finding(**fields | {"cluster": "c" * 128})])[0], SLACK)
    for block in body["blocks"]:
        limit = 150 if block["type"] == "header" else 3000
        assert all(1 <= len(each["text"].encode("utf-16-le")) // 2 <= limit for each in slack_texts(block))
        assert all(len(each["text"]) <= 2000 for each in block.get("fields", ()))


def posted(batches):
    sink, told = SlackSink(SLACK), FiringAlerts()
    sent = [message for batch in batches for message in messages(batch, told)]
    return [render(message, SLACK)["text"].split(": ")[-1] for message in sent if sink.is_news(message)]


def test_a_trickle_posts_as_it_doubles_and_when_the_last_is_resolved():
    replicas = [finding(f"web-{n}") for n in range(20)]
    batches = [[each] for each in (*replicas, *map(ended, replicas))]
    assert posted(batches) == ["1 finding", *(f"{number} findings" for number in (2, 4, 8, 16, 20))]


def test_findings_with_no_known_cause_are_never_held_back():
    unrelated = [finding(name, cause=None) for name in "abc"]
    assert posted([[each] for each in (*unrelated, *map(ended, unrelated))]) == ["1 finding"] * 6


def test_at_most_one_message_a_second():
    with Receiver() as slack:
        deliver_once(settings(slack=slack.url), [finding(name, cause=f"Node/{name}") for name in "abc"])
    first, second, third = (request.at for request in slack.requests)
    assert min(second - first, third - second) >= 1
