import pytest

from pipeline.sources.files.merge.audit_effects import patched

READY, FULL = {"type": "Ready", "status": "True"}, {"type": "Full", "status": "False"}

PATCHES = {
    "null removes": ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
    "a plain list is replaced": ({"taints": [{"key": "a"}]}, {"taints": [{"key": "b"}]}, {"taints": [{"key": "b"}]}),
    "conditions merge by type": (
        {"conditions": [READY, FULL]},
        {"$setElementOrder/conditions": [], "conditions": [{"type": "Full", "reason": "r"}]},
        {"conditions": [READY, FULL | {"reason": "r"}]},
    ),
    "an element is deleted": (
        {"conditions": [READY, FULL]},
        {"conditions": [{"type": "Ready", "$patch": "delete"}]},
        {"conditions": [FULL]},
    ),
    "a list is replaced on request": (
        {"conditions": [READY]},
        {"conditions": [FULL, {"$patch": "replace"}]},
        {"conditions": [FULL]},
    ),
    "a finalizer goes": (
        {"finalizers": ["a", "b"]},
        {"$deleteFromPrimitiveList/finalizers": ["a"]},
        {"finalizers": ["b"]},
    ),
    "a finalizer comes": (
        {"finalizers": ["a"]},
        {"$setElementOrder/finalizers": ["a", "b"], "finalizers": ["b"]},
        {"finalizers": ["a", "b"]},
    ),
    "keys are retained": ({"a": 1, "b": 2}, {"$retainKeys": ["b", "c"], "c": 3}, {"b": 2, "c": 3}),
    "JSON patch": (
        {"a/b": [1, 2], "c": 3},
        [
            {"op": "test", "path": "/c", "value": 3},
            {"op": "add", "path": "/a~1b/-", "value": 4},
            {"op": "remove", "path": "/a~1b/0"},
            {"op": "replace", "path": "/a~1b/0", "value": 5},
            {"op": "move", "from": "/c", "path": "/d"},
        ],
        {"a/b": [5, 4], "d": 3},
    ),
    "a JSON patch of what was redacted": ({"c": {}}, [{"op": "replace", "path": "/c/args/0", "value": "x"}], {"c": {}}),
}


@pytest.mark.parametrize(("before", "patch", "after"), PATCHES.values(), ids=PATCHES)
def test_patches(before, patch, after):
    assert patched(before, patch) == after


@pytest.mark.parametrize("patch", ["text", [{"op": "add"}], [{"op": "add", "path": "/a/b"}], {"conditions": [1]}])
def test_a_patch_that_does_not_fit(patch):
    with pytest.raises(ValueError, match="does not fit"):
        patched({}, patch)
