import pytest


@pytest.fixture
def correlate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(**files):
        for name, raw in files.items():
            (tmp_path / name).write_bytes(raw)
        return cli("correlate", *files, "--json").json

    return run
