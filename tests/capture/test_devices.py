import pytest

from rdmascope.capture import host


def test_each_port_gets_its_method_and_obstacle(cli, sysfs, monkeypatch):
    monkeypatch.setenv("PATH", "")
    sysfs("hfi1_7", "hfi1", "InfiniBand")
    sysfs("ibp1s0", "mlx5_core", "InfiniBand", cap_mask="0x2651e84a")
    sysfs("unknown4_0", "mlx4_core", "Ethernet", port=2, state="1: DOWN", netdev="lo")
    sysfs("rxe0", None, "Ethernet", netdev="lo")
    devices = {row.pop("name"): row for row in cli("devices", "--json").json["devices"]}
    expected = {
        "hfi1_7:1": ("Omni-Path", "active", "hfi1", "vendor's hfi1 driver"),
        "ibp1s0:1": ("InfiniBand", "active", "vendor's ibdump", "apt install ibdump (or dnf); a subnet manager"),
        "unknown4_0:2": ("Ethernet", "down", "verbs sniffer", "libibverbs"),
        "rxe0:1": ("Ethernet", "active", "packet socket", "captured on lo"),
        "lo": ("loopback", host.interface("lo").state, "packet socket", "offloaded: use unknown4_0:2"),
    }
    for name, (*columns, note) in expected.items():
        assert [devices[name][key] for key in ("link_layer", "state", "method")] == columns
        assert note in "; ".join(devices[name]["notes"])
    assert [line.split()[0] for line in cli("devices").lines] == ["DEVICE", *devices]


def test_a_port_that_the_device_lacks_is_refused(cli, sysfs):
    sysfs("unknown4_0", "mlx4_core", "Ethernet")
    assert "unknown4_0 has no port 2" in cli("capture", "-i", "unknown4_0:2").err


@pytest.mark.parametrize(("device", "driver"), [("mlx5_0", "mlx5"), ("hfi1_0", "hfi1"), ("rxe0", "rxe")])
def test_without_a_link_to_its_driver_a_device_is_known_by_its_name(sysfs, device, driver):
    sysfs(device, None, "InfiniBand")
    assert [port.driver for port in host.rdma_ports()] == [driver]
