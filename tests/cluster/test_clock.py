from email.utils import formatdate
from itertools import pairwise

import pytest

from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.clock import Clock
from streams.timestamps import SECOND

START, DAY = 1_800_000_000, 86_400


class Machine:
    """Its clock and the server's can each be wrong, by some seconds."""

    def __init__(self, own_error=0, not_before=0):
        self.elapsed, self.own_error, self.server_error = 0, own_error, 0
        self.clock = Clock(
            not_before * SECOND, lambda: (START + self.elapsed + self.own_error) * 10**9, lambda: self.elapsed * 10**9
        )

    def run(self, seconds, server_answers=True):
        """How far the stamps were from the true time, each second."""
        errors = []
        for _ in range(seconds):
            self.elapsed += 1
            if server_answers:
                self.clock.hear_server(formatdate(START + self.elapsed + self.server_error, usegmt=True))
            errors.append(self.clock.now() / SECOND - START - self.elapsed)
        return errors


@pytest.mark.parametrize(
    ("own", "server", "answers", "error", "warning"),
    [
        pytest.param(DAY, 0, True, 0, "is not followed", id="this clock jumps forward"),
        pytest.param(DAY, 0, False, 0, "is not followed", id="it does while the server is down"),
        pytest.param(0, DAY, True, 0, "the API server's", id="the server's jumps forward"),
        pytest.param(0, -DAY, True, 0, "the API server's", id="the server's jumps back"),
        pytest.param(DAY, DAY, True, DAY, "", id="both agree, as after a suspend"),
        pytest.param(3, 0, True, 3, "", id="a small correction"),
    ],
)
def test_a_jump_is_followed_only_if_the_server_agrees(own, server, answers, error, warning, caplog):
    machine = Machine()
    machine.run(5)
    machine.own_error, machine.server_error = own, server
    assert machine.run(60, answers) == pytest.approx([error] * 60, abs=1)
    assert caplog.text.count(warning) == 1 if warning else caplog.text == ""


def test_a_clock_that_is_ahead_at_the_start_gives_way_to_the_servers():
    machine = Machine(own_error=365 * DAY)
    assert machine.run(5) == pytest.approx([0] * 5, abs=1)
    machine.own_error = 0
    assert machine.run(30)[-1] == 0


def test_time_keeps_running_when_the_clock_is_set_back_and_then_rejoins_it():
    machine = Machine()
    machine.run(1)
    machine.own_error = -10
    errors = machine.run(300)
    assert all(-0.1 < later - earlier <= 0 for earlier, later in pairwise(errors))
    assert errors[-1] == -10


def test_time_starts_no_earlier_than_the_historys_and_says_so(caplog):
    assert Machine(not_before=START + DAY).run(1)[0] > DAY - 1
    assert "ahead of the clock" in caplog.text


@pytest.mark.parametrize("header", ["", "soon", "Mon, 99 Jan 2026 00:00:00 GMT", "Mon, 01 Jan 99999 00:00:00 GMT"])
def test_a_date_that_cannot_be_read_is_ignored(header):
    machine = Machine()
    machine.clock.hear_server(header)
    assert machine.run(1, server_answers=False) == [0]


@pytest.mark.control_plane
async def test_a_real_api_server_holds_the_clock(plane, tmp_path):
    right = Clock()
    wrong = Clock(wall=lambda: (right.now() + DAY * SECOND) * 1000)
    async with Api(plane.write_kubeconfig(tmp_path / "k", {"token": plane.token}), None, wrong) as api:
        await api.get("/version", dict)
    assert abs(wrong.now() - right.now()) < 60 * SECOND
