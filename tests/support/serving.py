"""Runs `serve` on loopback, and asks it as a plain client does."""

import http.client
import re
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

from tests.support.command import COMMAND, environment


@contextmanager
def serving(store, *arguments, **env):
    command = [*COMMAND, "serve", "--store", str(store), "--listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment(**env)) as server:
        try:
            yield re.search(r"http://(\S+)/", server.stderr.readline())[1]
        finally:
            server.terminate()
        assert (server.stderr.read(), server.wait()) == ("", 0)


def fetch(address, path, form=None, method=None, **headers):
    connection = http.client.HTTPConnection(address, timeout=120)
    if form:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    try:
        connection.request(method or ("POST" if form else "GET"), path, form and urlencode(form), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
