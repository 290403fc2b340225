from tests.support.devices import DRIVER, allocated, device, device_claim, devices_on, shared_device
from tests.support.history import Story, rows, stamp


def stored(built):
    return built.set("metadata.uid", f"uid-{built['metadata']['name']}")


def share(name):
    terms = {"shareID": name, "consumedCapacity": {"memory": "1Ki"}}
    return stored(allocated(device_claim(name), "a", "nic", to=name, **terms))


def test_each_device_is_shown_with_its_holders(tmp_path):
    story = Story(stored(devices_on("a", device(model="big", linked=True), shared_device("nic"))))
    story.at(10).add(stored(allocated(device_claim("train"), "a", to="train"))).add(share("x")).add(share("y"))
    story.add(stored(allocated(device_claim("monitor"), "a", to="monitor", adminAccess=True)))
    story.at(20).modify(stored(device_claim("train"))).delete(share("x"))
    store = story.at(30).add(stored(devices_on("a", device("new"), name="next", generation=2))).write(tmp_path)

    def holders_at(seconds):
        return rows(store, f"SELECT device, holder FROM devices_at('{stamp(seconds)}') ORDER BY ALL")

    assert holders_at(5) == [("gpu-0", None), ("nic", None)]
    assert holders_at(15) == [("gpu-0", "default/train"), ("nic", "default/x"), ("nic", "default/y")]
    assert holders_at(25) == [("gpu-0", None), ("nic", "default/y")]
    assert holders_at(35) == [("new", None)]
    assert rows(store, f"SELECT node, attributes, share FROM devices_at('{stamp(25)}') ORDER BY device") == [
        ("a", {f"{DRIVER}/model": "big", f"{DRIVER}/linked": "true"}, None),
        ("a", {}, {f"{DRIVER}/memory": 1024}),
    ]
