"""What schedaudit writes describes a cluster, so only its owner may read it."""

from tests.support.command import RECORDINGS, schedaudit, schedaudit_json


def test_no_file_is_open_to_others_whatever_the_umask(tmp_path):
    anyone = {"cwd": tmp_path, "umask": 0}
    findings = schedaudit_json("audit", RECORDINGS / "miss-blocker-deleted" / "watch.jsonl.gz", **anyone)
    (miss,) = [finding["id"] for finding in findings if finding["kind"] == "requeue-miss"]
    for earlier in ("incident.gz", "earlier.html"):
        (tmp_path / earlier).touch()
        (tmp_path / earlier).chmod(0o666)
    schedaudit("export", miss, "-f", "incident.gz", "--reproducer", "reproducers/miss", **anyone)
    for page in ("new.html", "earlier.html"):
        schedaudit("replay", miss, "--html", page, **anyone)

    modes = {str(path.relative_to(tmp_path)): path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    assert {"schedaudit-store/history.duckdb", "incident.gz", "new.html"} <= modes.keys()
    assert modes["reproducers/miss/reproduce.sh"] == 0o700
    assert {name: oct(mode) for name, mode in modes.items() if mode & 0o077} == {}
