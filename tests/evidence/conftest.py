import pytest


@pytest.fixture
def report(cli, tmp_path, monkeypatch):
    """Writes texts by name, and analyses with them in that order."""
    monkeypatch.chdir(tmp_path)

    def run(files, *captures, paths=None):
        for name, text in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli("analyze", *captures, "--json", "--with", *(paths or files)).json

    return run


@pytest.fixture
def faults(report):
    return lambda *args, **options: [it for it in report(*args, **options)["findings"] if it["severity"] != "note"]
