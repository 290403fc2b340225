"""From the real fold, through the real outbox, to receivers on loopback."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from pipeline.alerts import delivery_queue, missing_sinks
from pipeline.alerts.sinks.alertmanager import AlertmanagerSink
from pipeline.store.format import outbox
from streams.findings import MUTE_ANNOTATION
from tests.support.alerting import settings, until
from tests.support.receiver import TOKEN, Receiver


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


def heard(receiver):
    return [
        (body["status"], *sorted(each["pod"].partition("/")[2] for each in body["findings"])) for body in receiver.taken
    ]


async def test_replicas_that_span_commits_are_one_message_within_five_seconds(stage, hook):
    async with stage.watched(settings(webhook=hook.url)):
        findings = stage.miss(*(f"web-{n}" for n in range(500)))
        committed_at = time.monotonic()
        await until(lambda: hook.taken)
        assert hook.requests[0].at - committed_at < 5
        stage.delete(*(f"web-{n}" for n in range(200)))
        await asyncio.sleep(0.1)
        stage.delete(*(f"web-{n}" for n in range(200, 500)))
        await until(lambda: len(hook.taken) == 2)
    assert [(body["status"], len(body["findings"])) for body in hook.taken] == [("firing", 500), ("resolved", 500)]
    assert [each["id"] for each in hook.taken[0]["findings"]] == [finding.id for finding in findings]


async def test_findings_that_never_stop_coming_do_not_hold_back_the_first(stage, hook, monkeypatch):
    monkeypatch.setattr(delivery_queue, "GATHER_SECONDS", 0.5)
    async with stage.watched(settings(webhook=hook.url)):
        for number in range(20):
            stage.miss(f"web-{number}", node=f"n{number}")
            await asyncio.sleep(0.25)
            if hook.taken:
                break
        assert heard(hook)[0] == ("firing", "web-0")


@pytest.mark.usefixtures("quick")
class TestWithShortWaits:
    async def test_a_sink_that_hangs_holds_up_no_other(self, stage, hook):
        with Receiver() as slow:
            slow.otherwise = slow.hang
            async with stage.watched(settings(webhook=[slow.url, hook.url])):
                stage.miss("a")
                await until(lambda: slow.requests and hook.taken, 5)
                stage.delete("a")
                await until(lambda: len(hook.taken) == 2, 5)
                slow.otherwise = 200
        assert heard(hook) == [("firing", "a"), ("resolved", "a")]

    async def test_what_a_dead_sink_missed_arrives_in_order_after_a_restart_with_a_new_url(self, stage, hook):
        with Receiver(otherwise=503) as dead:
            async with stage.watched(settings(webhook=dead.url)):
                stage.miss("a")
                stage.delete("a")
                stage.miss("b", node="n2")
                await until(lambda: len(dead.requests) > 1)
        async with stage.watched(settings(webhook=hook.url)):
            await until(lambda: len(hook.taken) == 3)
        assert heard(hook) == [("firing", "a"), ("resolved", "a"), ("firing", "b")]

    async def test_a_restart_repeats_nothing_and_still_resolves(self, stage, hook):
        async with stage.watched(settings(webhook=hook.url)):
            stage.miss("a")  # and stop at once: a healthy sink is drained
        async with stage.watched(settings(webhook=hook.url)):
            stage.wait(1)
        assert heard(hook) == [("firing", "a")]
        async with stage.watched(settings(webhook=hook.url)):
            stage.delete("a")
        assert heard(hook) == [("firing", "a"), ("resolved", "a")]

    @pytest.mark.parametrize("status", [401, 403, 404])
    async def test_what_a_proxy_denied_arrives_in_order_also_after_a_restart(self, stage, status):
        with Receiver(status, status) as proxy:
            async with stage.watched(settings(webhook=proxy.url)):
                stage.miss("a")
                await until(lambda: proxy.taken)
                proxy.otherwise = status
                stage.delete("a")
                stage.miss("b", node="n2")
                await until(lambda: len(proxy.requests) > 4)
            proxy.otherwise = 200
            async with stage.watched(settings(webhook=proxy.url)):
                await until(lambda: len(proxy.taken) == 3)
        assert heard(proxy) == [("firing", "a"), ("resolved", "a"), ("firing", "b")]

    async def test_slack_gets_what_a_proxy_denied(self, stage):
        with Receiver(404) as proxy:
            async with stage.watched(settings(slack=proxy.url)):
                stage.miss("a")
                await until(lambda: proxy.taken)
        assert proxy.taken == [proxy.requests[0].json]

    async def test_an_alert_that_is_denied_for_too_long_makes_way_for_the_next(self, stage, monkeypatch, caplog):
        monkeypatch.setattr(delivery_queue, "KEEP_SECONDS", 0.3)
        with Receiver(otherwise=403) as proxy:
            async with stage.watched(settings(webhook=proxy.url)):
                stage.miss("a")
                await until(lambda: "is not sent again" in caplog.text)
                proxy.otherwise = 200
                stage.miss("b", node="n2")
        assert heard(proxy) == [("firing", "b")]

    async def test_alertmanager_gets_an_open_alert_however_long_it_was_denied(self, stage, monkeypatch, caplog):
        monkeypatch.setattr(delivery_queue, "KEEP_SECONDS", 0)
        monkeypatch.setattr(AlertmanagerSink, "refresh_seconds", 0.05)
        with Receiver(otherwise=401) as proxy:
            async with stage.watched(settings(alertmanager=proxy.url)):
                stage.miss("a")
                stage.miss("ended", node="n2")
                await until(lambda: len(proxy.requests) > 3)
                stage.delete("ended")
            assert "refused an alert" in caplog.text
            proxy.otherwise = 200
            async with stage.watched(settings(alertmanager=proxy.url)):
                await until(lambda: proxy.taken)
        assert [alert["annotations"]["pods"] for alert in proxy.taken[-1]] == ["default/a"]

    async def test_a_refresh_has_the_findings_present_words(self, stage, monkeypatch):
        monkeypatch.setattr(AlertmanagerSink, "refresh_seconds", 0.05)
        with Receiver() as receiver:
            async with stage.watched(settings(alertmanager=receiver.url)):
                stage.miss("a")
                await until(lambda: receiver.taken)
                processor = stage.writer.processor
                (slot,) = processor.context.findings.open
                processor.context.findings.amend(processor.time, slot, summary="Now it is this.", advice="Do that.")
                stage.miss("b", node="n2")
                await until(lambda: "Now it is this." in str(receiver.taken))
        first = receiver.taken[0][0]
        renewed = next(alert for sent in receiver.taken for alert in sent if "Now it is this." in str(alert))
        assert (renewed["labels"], renewed["annotations"]["description"]) == (first["labels"], "Do that.")

    async def test_an_alert_that_alertmanager_calls_malformed_stays_out_of_refreshes(self, stage, monkeypatch):
        monkeypatch.setattr(AlertmanagerSink, "refresh_seconds", 0.05)
        with Receiver(400) as server:
            async with stage.watched(settings(alertmanager=server.url)):
                stage.miss("malformed")
                stage.miss("b", node="n2")
                await until(lambda: len(server.taken) > 2)
        assert {alert["annotations"]["pods"] for body in server.taken for alert in body} == {"default/b"}

    async def test_a_sink_that_was_not_told_of_a_firing_hears_no_resolution(self, stage, hook):
        with Receiver(400) as refusing:
            async with stage.watched(settings(webhook=refusing.url)):
                stage.miss("a")
            async with stage.watched(settings(webhook=[refusing.url, hook.url])):
                stage.delete("a")
                stage.miss("b", node="n2")
        assert heard(refusing) == heard(hook) == [("firing", "b")]
        assert len(refusing.requests) == 2

    async def test_muted_findings_are_stored_and_not_sent(self, stage, hook):
        async with stage.watched(settings("[[alerts.mute]]\nnamespace = 'ci'", webhook=hook.url)):
            stage.miss("by-rule", namespace="ci")
            stage.miss("by-annotation", node="n2", annotations={MUTE_ANNOTATION: "true"})
            stage.miss("loud", node="n3")
            assert len(stage.writer.open_findings()) == 3
            stage.delete("by-rule", "by-annotation")
        assert heard(hook) == [("firing", "loud")]

    async def test_a_rebuild_pages_no_one_and_leaves_no_alert_hanging(self, stage, hook):
        async with stage.watched(settings(webhook=hook.url)):
            stage.miss("before")
        async with stage.watched(settings(webhook=hook.url), from_start=True):
            assert stage.miss("old", node="n2")
            await asyncio.sleep(0.3)
            assert heard(hook) == [("firing", "before")]
            stage.writer.quiet = False
            stage.delete("old")
            await until(lambda: len(hook.taken) == 2)
        assert heard(hook) == [("firing", "before"), ("resolved", "before")]

    async def test_a_resolution_that_a_full_outbox_dropped_still_arrives(self, stage, hook, monkeypatch):
        monkeypatch.setattr(outbox, "CAPACITY", 1)
        async with stage.watched(settings(webhook=hook.url)):
            stage.miss("a")
            await until(lambda: hook.taken)
            stage.delete("a")
            stage.miss("b", node="n2")
            assert stage.writer.outbox.dropped == 1
            await until(lambda: len(hook.taken) == 3)
        assert heard(hook)[1:] == [("firing", "b"), ("resolved", "a")]

    async def test_a_damaged_firing_file_errs_toward_resolving(self, stage, hook, caplog):
        async with stage.watched(settings(webhook=hook.url)):
            stage.miss("a")
        (stage.writer.folder / "alerts" / "webhook.json").write_text('{"alerts": [')
        async with stage.watched(settings(webhook=hook.url)):
            stage.delete("a")
        assert heard(hook) == [("firing", "a"), ("resolved", "a")]
        assert "cannot read" in caplog.text

    async def test_a_start_without_a_sink_loses_nothing(self, stage, hook, caplog):
        hook.otherwise = 503
        async with stage.watched(settings(webhook=hook.url)):
            stage.miss("a")
            await until(lambda: "will be sent again" in caplog.text)
        async with stage.watched():
            stage.delete("a")
            stage.miss("b", node="n2")
        assert "webhook is not configured; its alerts of prod are kept until" in caplog.text
        hook.otherwise = 200
        async with stage.watched(settings(webhook=hook.url)):
            await until(lambda: len(hook.taken) == 3)
        assert heard(hook) == [("firing", "a"), ("resolved", "a"), ("firing", "b")]

    async def test_a_sink_is_forgotten_a_day_after_it_was_removed(self, stage, hook, caplog, monkeypatch):
        def set_clock(hours):
            monkeypatch.setattr(missing_sinks, "time", SimpleNamespace(time=lambda: time.time() + hours * 3600))

        hook.otherwise = 503
        async with stage.watched(settings(webhook=hook.url)):
            stage.writer.outbox.subscribe("topic")
            stage.miss("a")
            await until(lambda: "will be sent again" in caplog.text)
            assert sorted(stage.writer.outbox.consumers()) == ["alert:webhook", "topic"]
        async with stage.watched():
            pass
        set_clock(23)
        async with stage.watched():
            assert sorted(stage.writer.outbox.consumers()) == ["alert:webhook", "topic"]
            set_clock(25)
            stage.wait(1)
            assert stage.writer.outbox.consumers() == ["topic"]
        assert "webhook is no longer configured; changes that it was not sent: 1" in caplog.text
        assert not any(TOKEN.encode() in path.read_bytes() for path in stage.store.rglob("*") if path.is_file())
