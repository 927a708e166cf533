"""`explain` takes what people have in hand. Numbers are those of libibverbs' and the kernel's headers."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdmascope.present import glossary
from support import missing

STATUS_12, VENDOR_129 = "Completion status 12: IBV_WC_RETRY_EXC_ERR", "mlx5 vendor error 129"


@pytest.mark.parametrize(
    ("typed", "titles"),
    [
        ("12", [STATUS_12, "CM reject reason 12: invalid GID"]),
        ("status=12", [STATUS_12]),
        ("ibv_wc_retry_exc_err", [STATUS_12]),
        ("IBV_WC_RETRY_EXC_ERR(12)", [STATUS_12]),
        ("RNR retry counter exceeded", ["Completion status 13"]),
        ("0x81", [VENDOR_129]),
        ("vendor err 12", ["Vendor error 12 (0xc)"]),
        ("reject 8", ["CM reject reason 8: invalid service ID"]),
        ("IB_CM_REJ_CONSUMER_DEFINED", ["CM reject reason 28"]),
        ("cma event RDMA_CM_EVENT_REJECTED, error 8", ["RDMA_CM_EVENT_REJECTED", "CM reject reason 8"]),
        ("syndrome 0x62", ["AETH syndrome 0x62: NAK remote access error"]),
        ("/sys/class/infiniband/mlx5_0/ports/1/hw_counters/out_of_sequence", ["Counter out_of_sequence"]),
        ("PortXmitWait:....................1234", ["Counter PortXmitWait"]),
        ("Got completion with error 12, opcode 0, len 0, vendor err 129", [STATUS_12, VENDOR_129]),
        ("status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129", [STATUS_12, VENDOR_129]),
        ("(synd 0x15 vend 0x81 hw_synd 4/0)", ["mlx5 CQE syndrome 0x15, with status 12", VENDOR_129]),
        ("packet loss", ["packet-loss: packet loss"]),
        ("ack-slow.min", ["ack-slow: "]),
    ],
)
def test_what_is_typed_is_recognised(cli, typed, titles):
    ran = cli("explain", *typed.split())
    found = [line for line in ran.lines if line[:1].strip()]
    if titles[0][0].islower() and not titles[0].startswith("mlx5"):  # a finding, with its headings
        found = found[:1]
    assert [line[: len(title)] for line, title in zip(found, titles, strict=True)] == titles


def test_a_status_leads_to_its_finding(cli):
    assert "rdmascope explain peer-silent" in cli("explain", "12").out


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("out_of_seq", "try out_of_sequence"), ("status 99", "known as"), ("the job hit a timeout", "known as")],
)
def test_what_is_unknown_is_not_guessed(cli, typed, hint):
    ran = cli("explain", typed)
    assert (ran.status, ran.out) == (2, "") and hint in ran.err


def test_statuses_have_the_numbers_of_libibverbs():
    if not (header := Path("/usr/include/infiniband/verbs.h")).exists():
        missing("libibverbs-dev")
    names = re.findall(r"IBV_WC_\w+", re.search(r"enum ibv_wc_status \{(.*?)\}", header.read_text(), re.S)[1])
    for number, name in enumerate(names[:22]):
        assert glossary.look_up(name)[0].title.startswith(f"Completion status {number}: {name} ")


@given(
    st.lists(
        st.sampled_from(["status", "vend", "rej", "synd", "nak", "0x"]) | st.text() | st.integers(-1, 300).map(str)
    )
)
def test_any_text_gives_distinct_terms(words):
    terms = glossary.look_up(" ".join(words))
    assert len(set(terms)) == len(terms) and all(term.title and term.meaning for term in terms)
