"""Apache Kafka on loopback, from its Maven jars. Run as a script, this is `make broker`.

It needs only the standard library, Java 17 or newer, and Maven for the first start.
"""

import base64
import ctypes
import fcntl
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

VERSION = os.environ.get("KAFKA_VERSION", "4.1.2")
CACHE = Path(os.environ.get("SCHEDAUDIT_TEST_TOOLS") or Path.home() / ".cache" / "schedaudit")
HOST = "127.0.0.1"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>schedaudit</groupId><artifactId>broker</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
"""
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_SMALL_JVM = ["-Xms64m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
_PR_SET_PDEATHSIG = 1


class Unavailable(Exception):
    """Java, Maven or the jars are not to be had. The message says what to install."""


def jars():
    """The folder of the broker's jars. Of several processes that ask at once, one downloads."""
    if not shutil.which("java"):
        raise Unavailable("install Java 17 or newer to run the Kafka broker")
    folder = CACHE / f"kafka-{VERSION}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "kafka.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            _download(folder)
    return folder


def _download(folder):
    if not shutil.which("mvn"):
        raise Unavailable("install Maven, which fetches the Kafka broker's jars")
    print(f"Fetching Apache Kafka {VERSION} into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        Path(work, "pom.xml").write_text(_POM)
        command = ["mvn", "--batch-mode", "--quiet", _COPY_JARS, "-DoutputDirectory=jars", "-DincludeScope=runtime"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"Maven could not fetch Kafka {VERSION}: {done.stdout[:1000]}{done.stderr[:1000]}")
        Path(work, "jars").rename(folder)


def _bindable(port):
    """Returns the port, or a free one for 0."""
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((HOST, port))
        return listener.getsockname()[1]


def _die_with_parent():
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Broker:
    """`listeners` maps the names of further listeners to their security protocols, and each gets a free port.

    With `joins`, it is one more broker of that broker's cluster, and no controller.
    """

    def __init__(self, folder, port=0, listeners=None, settings=None, scram=(), joins=None):
        self.folder = Path(folder)
        self.log = self.folder / "broker.log"
        self.process = None
        self._controller = joins or self
        self._node_ids = joins._node_ids if joins else itertools.count(1)
        self._classpath = str(jars() / "*")
        self._protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {}), "CONTROLLER": "PLAINTEXT"}
        self.ports = {name: _bindable(port if name == "PLAINTEXT" else 0) for name in self._protocols}
        self.address = self.listener("PLAINTEXT")
        self._properties = self.folder / "server.properties"
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in (self._settings() | (settings or {})).items()))
        new_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self._cluster_id = joins._cluster_id if joins else new_id
        arguments = ["format", f"--cluster-id={self._cluster_id}", f"--config={self._properties}"]
        arguments += [f"--add-scram={credential}" for credential in scram]
        done = subprocess.run(self._java("kafka.tools.StorageTool", *arguments), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Kafka's storage could not be formatted: {done.stdout}{done.stderr}")

    def listener(self, name):
        return f"{HOST}:{self.ports[name]}"

    def _settings(self):
        urls = {name: f"{name}://{self.listener(name)}" for name in self.ports}
        if self._controller is not self:
            del urls["CONTROLLER"]
        return {
            "process.roles": "broker,controller" if self._controller is self else "broker",
            "node.id": next(self._node_ids),
            "controller.quorum.voters": f"1@{self._controller.listener('CONTROLLER')}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(urls.values()),
            "advertised.listeners": ",".join(urls.values()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._protocols.items()),
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2 << 20,  # the default is 128 MiB of the heap
            "num.network.threads": 1,
            "num.io.threads": 2,
        }

    def _java(self, main_class, *arguments):
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        ipv4 = "-Djava.net.preferIPv4Stack=true"
        return ["java", *_SMALL_JVM, quiet, ipv4, "-cp", self._classpath, main_class, *arguments]

    def start(self, foreground=False):
        """Returns once the broker listens. After `stop` it starts again with the same data and ports."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._java("kafka.Kafka", str(self._properties)),
                stdin=subprocess.DEVNULL,
                stdout=None if foreground else log,
                stderr=subprocess.STDOUT,
                preexec_fn=_die_with_parent,
            )
        deadline = time.monotonic() + 180
        while not self._listens():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"the broker did not start\n{self.log.read_text()[-4000:]}")
            time.sleep(0.1)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.ports["PLAINTEXT"])) == 0

    def stop(self, how=signal.SIGKILL):
        if self.process:
            self.process.send_signal(how)
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def main():
    port = os.environ.get("KAFKA_PORT") or "9092"
    if not port.isdigit() or int(port) > 65535:
        return f"KAFKA_PORT is a port's number, not {port!r}"
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="schedaudit-kafka-") as folder:
        try:
            broker = Broker(folder, int(port))
        except (Unavailable, OSError) as error:
            return f"No broker on port {port}: {error}"
        try:
            broker.start(foreground=True)
            print(
                f"Apache Kafka {VERSION} listens on {broker.address}. Ctrl-C stops it and drops its data.", flush=True
            )
            return broker.process.wait()
        finally:
            broker.stop()


if __name__ == "__main__":
    sys.exit(main())
