"""Both ends of real runs. The lab's wire wrote down what it did to each packet."""

import json
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser

import pytest

from support import LAB, ROOT, run

RUNS = sorted(path.name.removesuffix(".a.pcap") for path in LAB.glob("*.a.pcap"))
CHANGES = {"duplicate": "duplicated", "corrupt": "corrupted", "reorder": "reordered"}
CHANGES |= {"mark_ce": "remarked", "clear_dscp": "remarked"}


def ends(name):
    return [LAB / f"{name}.{end}.pcap" for end in "ab"]


@pytest.mark.parametrize("name", RUNS)
def test_it_finds_what_the_wire_did(cli, name):
    a, b = ends(name)
    injected = json.loads((LAB / f"{name}.truth.json").read_text())["wire"]["injected"]
    found = cli("correlate", a, b, "--json").json
    assert found == cli("correlate", b, a, "--json").json
    dropped = [
        (str(a if one["sender"] == "b" else b), int(one["bth_hex"][10:16], 16), int(one["bth_hex"][18:24], 16))
        for one in injected
        if one["action"].startswith("drop")
    ]
    assert sorted((one["missing_in"], one["qpn"], one["psn"]) for one in found["lost"]) == sorted(dropped)
    changed = Counter(CHANGES[one["action"]] for one in injected if one["action"] in CHANGES)
    assert {what: found["totals"][what] for what in CHANGES.values()} == {
        what: changed[what] for what in CHANGES.values()
    }
    assert [tap["missed"] for tap in found["taps"]] == [0, 0]


def test_the_text_opens_with_the_place(cli):
    a, b = ends("write_loss")
    assert " ".join(cli("correlate", b, a).lines).startswith(f"2 packets lost between {a} and {b}.")


def test_the_kernel_gives_the_same_uncompiled(cli):
    words = ["correlate", *map(str, ends("write_nak_loss")), "--json"]
    plain = subprocess.check_output([sys.executable, ROOT / "tests/uncompiled.py", *words])
    assert json.loads(plain) == cli(*words).json


def test_one_capture_may_be_a_pipe():
    a, b = ends("write_loss")
    done = run("correlate", a, "-", "--json", stdin=b.read_bytes())
    assert [one["missing_in"] for one in json.loads(done.stdout)["lost"]] == ["-", "-"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["write_loss.a.pcap", "send_loss.b.pcap"], "no traffic in common"),
        (["write_loss.a.pcap", "write_loss.b.pcap", "send_loss.b.pcap"], "send_loss.b.pcap has no traffic in common"),
        (["write_loss.a.pcap"], "two capture points or more"),
        (["write_loss.a.pcap", "write_loss.a.pcap"], "given twice"),
        (["write_loss.a.pcap", "absent.pcap"], "absent.pcap"),
    ],
)
def test_bad_input_gets_one_message(cli, files, message):
    ran = cli("correlate", *(LAB / name for name in files))
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err


def test_the_page_keeps_a_file_name_as_text_and_needs_no_network(cli, tmp_path):
    a, b = ends("write_loss")
    odd = tmp_path / "<img src=x>.pcap"
    odd.write_bytes(b.read_bytes())
    assert cli("correlate", a, odd, "--html", tmp_path / "out.html").status == 0
    links, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, pairs: links.update(value for name, value in pairs if name in ("src", "href"))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "out.html").read_text())
    assert all(link.startswith(("#", "data:")) for link in links)
    assert any(odd.name in text for text in texts)
    assert "Lost packets" in texts
