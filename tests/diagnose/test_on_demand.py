"""Topics load only when a capture has something for them, and that never changes a report."""

import dataclasses
import subprocess
import sys

import pytest

from rdmascope.analysis import judging, one_pass
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding
from rdmascope.topics.listed import TOPICS
from support import LAB, ROOT

FOLDERS = sorted(folder.name for folder in (ROOT / "tests/captures").iterdir() if any(folder.glob("*.pcap*")))
SMALL_BATCH_BYTES = 1 << 15  # so that trackers also start in the middle of a capture


def always(topic):
    tracking = topic.tracking and dataclasses.replace(topic.tracking, at_once=lambda settings: True)
    return dataclasses.replace(topic, applies=lambda facts: True, tracking=tracking)


EAGER = [always(topic) for topic in TOPICS]


def report(path, settings):
    return one_pass.analyze(FileSource([path], SMALL_BATCH_BYTES), Decoding(), settings).to_dict()


def assert_same_with_every_topic(path, settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(one_pass, "TOPICS", EAGER)
        patch.setattr(judging, "TOPICS", EAGER)
        expected = report(path, settings)
    assert report(path, settings) == expected, path


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_report_equals_that_with_every_topic_loaded(folder):
    for path in (ROOT / "tests/captures" / folder).glob("*.pcap*"):
        assert_same_with_every_topic(path, Settings())


@pytest.mark.parametrize(
    "settings", [Settings(expect_dscp=26), Settings(expect_pcp=3), Settings(thresholds={"incast.senders": 1})]
)
def test_so_it_does_with_the_users_settings(settings):
    assert_same_with_every_topic(LAB / "rping_v4.pcap", settings)


def test_healthy_roce_loads_no_other_topic_transport_or_format():
    program = "import sys; from rdmascope.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", program, "analyze", LAB / "rping_v4.pcap"]
    loaded = {name.removeprefix("rdmascope.") for name in subprocess.check_output(command, text=True).split()}
    assert {name for name in loaded if name.endswith(".rules")} == {"topics.capture.rules", "topics.recovery.rules"}
    assert not loaded & {"topics.management.tracker", "topics.calls.tracker", "decode.sflow", "formats.pcapng"}
    assert not loaded & {"wire.places", "wire.iwarp", "wire.opa", "numpy.ma"}
