import pytest

import packets as p


@pytest.fixture
def capture(tmp_path):
    def write(frames, link=1, **options):
        (path := tmp_path / "input.pcap").write_bytes(p.pcap(frames, link, **options))
        return path

    return write


@pytest.fixture
def findings(cli, capture):
    """By code; the first of each."""

    def analyze(frames, *args, **options):
        found = cli("analyze", capture(frames, **options), "--json", *args).json["findings"]
        return {finding["code"]: finding for finding in reversed(found)}

    return analyze
