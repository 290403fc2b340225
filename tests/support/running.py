"""A long-running command in a process of its own, with its output in files."""

import json
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from streams.registry import WATCHED_KINDS
from tests.support.command import COMMAND, environment, eventually

SEES_ALL = f"seeing {len(WATCHED_KINDS)} of {len(WATCHED_KINDS)} kinds"


class Running:
    def __init__(self, *arguments, env=None, **options):
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name, name) for name in ("out", "err"))
        with self._out.open("wb") as out, self._err.open("wb") as err:
            command = [*COMMAND, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=out, stderr=err, env=environment(**env or {}), **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.__dict__.update(stdout=self.stdout, stderr=self.stderr)
        self._folder.cleanup()
        assert "Traceback" not in self.stderr, self.stderr

    def __getattr__(self, name):
        return {"stdout": self._out, "stderr": self._err}[name].read_text()

    @property
    def lines(self):
        """The whole JSON lines so far."""
        return [json.loads(line) for line in self.stdout.split("\n")[:-1]]

    def until(self, probe, seconds=60):
        def look():
            result = probe()
            assert result or self.process.poll() is None, self.stderr
            return result

        try:
            return eventually(look, seconds)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.stdout}\n{self.stderr}") from None

    def says(self, text):
        self.until(lambda: text in self.stderr)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)


def http_get(port, path):
    """The status and the text, or (0, "") while nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=10) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return 0, ""
