import pytest

import packets as p


@pytest.fixture
def traffic():
    """300 distinct RoCE packets of many sizes. The PSN is the index; number 100 is a NAK."""
    frames = [p.roce(p.bth(p.SEND_ONLY, 17 + psn % 3, psn, payload=bytes(psn * 37 % 900))) for psn in range(300)]
    frames[100] = p.roce(p.bth(p.ACKNOWLEDGE, 99, 100, p.aeth(p.NAK)), p.B, p.A)
    return frames


@pytest.fixture
def saved(tmp_path):
    def save(frames, link=1, name="in.pcap"):
        (tmp_path / name).write_bytes(p.pcap(frames, link))
        return tmp_path / name

    return save


@pytest.fixture
def stored():
    """The captured bytes of each record of a pcap file."""
    return lambda path: [raw for _, raw, _ in p.read_pcap(path.read_bytes())[1]]


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    """Adds an RDMA port to an empty /sys."""
    root = tmp_path / "sys"
    monkeypatch.setenv("SYSFS_PATH", str(root))

    def add(device, driver, link_layer, port=1, state="4: ACTIVE", netdev=None, cap_mask="0x2651e848"):
        files = {"link_layer": link_layer, "state": state, "cap_mask": cap_mask, "gid_attrs/ndevs/0": netdev}
        folder = root / "class/infiniband" / device
        for name, text in files.items():
            (path := folder / f"ports/{port}" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text or ''}\n")
        if not driver:
            (folder / "parent").write_text(f"{netdev}\n")
        elif not (folder / "device").exists():
            (root / "drivers" / driver).mkdir(parents=True, exist_ok=True)
            (folder / "device").mkdir()
            (folder / "device/driver").symlink_to(root / "drivers" / driver)

    return add
