"""YAML in its less common styles, and output that was copied from a terminal."""

import json

import pytest
import yaml

from pipeline.errors import UserError
from pipeline.sources.files.formats.manifest import read_manifests
from streams.explain.dumps import DUMP_COMMAND
from tests.support.files import at, content, folded, json_lines, obj, read

NODE = obj("Node", "n1", status={"allocatable": {"cpu": "2", "pods": "9"}})
PODS = [
    obj("Pod", name, namespace=name, spec={"containers": [{"name": "c"}], "priority": 2_000_000_000})
    for name in ("a", "b")
]
LIST = {"apiVersion": "v1", "items": [NODE, *PODS], "kind": "List"}


def kyaml(value, indent=""):
    """As kubectl's -o kyaml."""
    if isinstance(value, dict):
        fields = "".join(f"{indent}  {name}: {kyaml(inner, indent + '  ')},\n" for name, inner in value.items())
        return f"{{\n{fields}{indent}}}"
    return f"[{', '.join(kyaml(item, indent) for item in value)}]" if isinstance(value, list) else json.dumps(value)


def flow(value):
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False)


BLOCK = yaml.safe_dump(LIST, sort_keys=False)
STYLES = {
    "kyaml": f"---\n{kyaml(LIST)}\n",
    "kyaml documents": "".join(f"---\n{kyaml(item)}\n" for item in LIST["items"]),
    "flow": flow(LIST),
    "flow on the document's mark": "".join(f"--- {flow(item)}" for item in LIST["items"]),
    "a flow sequence": flow(LIST["items"]),
    "flow items in a block": f"apiVersion: v1\nitems: {kyaml(LIST['items'])}\nkind: List\n",
    "an integer as a float": BLOCK.replace("2000000000", "2e+09"),
}


@pytest.mark.parametrize("text", STYLES.values(), ids=STYLES)
def test_every_style_of_yaml_gives_the_same_objects(save, caplog, text):
    assert content(read(save(text))) == content(read(save(BLOCK)))
    assert read_manifests(save(text)) == LIST["items"]
    assert not caplog.text


@pytest.mark.parametrize("text", [f"```yaml\n{BLOCK}```\n", STYLES["kyaml"].replace(" ", "\u00a0")])
def test_a_manifest_from_a_web_page(save, text):
    assert read_manifests(save(text)) == LIST["items"]


def test_an_unreadable_pod_is_reported_with_its_field(save, caplog):
    folded(read(save(BLOCK.replace("2000000000", "high"))))
    assert "$.priority" in caplog.text


def test_a_flow_list_that_was_cut_keeps_its_first_items(save, caplog):
    text = STYLES["kyaml"]
    assert list(folded(read(save(text[: text.index('name: "b"')]))).cluster.pods) == ["a/a"]
    assert "cut off" in caplog.text


PROMPTS = ["$ ", "me@cp:~$ ", "[root@cp ~]# ", "me@mac ~ % ", "PS C:\\Users\\me> ", "\u279c  ~ ", "me@PC MINGW64 ~\n$ "]
OUTPUTS = {
    "yaml": BLOCK,
    "kyaml": STYLES["kyaml"],
    "json": json.dumps(LIST, indent=2) + "\n",
    "recording": json_lines({"time": at(0), "type": "ADDED", "object": item} for item in LIST["items"]),
}


@pytest.mark.parametrize("prompt", PROMPTS)
@pytest.mark.parametrize("text", OUTPUTS.values(), ids=OUTPUTS)
def test_prompts_around_the_output_change_nothing(save, caplog, text, prompt):
    session = f"{prompt}kubectl get pods,nodes -A\n{text}{prompt}\n{prompt}"
    assert content(read(save(session))) == content(read(save(text)))
    assert not caplog.text


def test_an_error_below_the_output_is_no_prompt(save, caplog):
    read(save(BLOCK + "Error from server (Forbidden): try kubectl auth can-i\n"))
    assert "objects may be missing" in caplog.text


def test_a_list_that_a_prompt_cuts_short_is_cut_off(save, caplog):
    read(save(BLOCK[: BLOCK.rindex("  spec:")] + "$ \n"))
    assert "cut off" in caplog.text


@pytest.mark.parametrize("text", ["$ kubectl describe pod web\nName:       web\n", "NAME   READY\nweb    0/1\n"])
def test_a_refusal_gives_the_command_whose_output_would_do(save, text):
    with pytest.raises(UserError) as refusal:
        read(save(text))
    assert str(refusal.value).endswith(f"{DUMP_COMMAND} | schedaudit audit -")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no Kubernetes object"),
        ("# Source: chart/empty.yaml\n---\n", "holds no Kubernetes object"),
        ("Pulled: r.example/c:1\n---\n" + BLOCK, "line 1, which starts with `Pulled`"),
        ("---\nkind: Pod\nmetadata:\n  name: a\n labels: {}\n", "not valid YAML at line 5"),
    ],
)
def test_a_bad_manifest_names_the_line(save, text, cause):
    with pytest.raises(UserError, match=cause):
        read_manifests(save(text))
