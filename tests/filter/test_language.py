"""What rdmascope adds to Wireshark's filters, and what it says of a bad one."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import packets
from builders import varied_frames
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import FilterError
from rdmascope.filter.evaluate import Filter

CAPTURE = packets.pcap(varied_frames())

SELECTIONS = {
    "bth.opcode == RC_SEND_ONLY": [1, 7],
    "Infiniband.BTH.Opcode EQ rc_send_only": [1, 7],
    "aeth.syndrome.opcode in {NAK RNR_NAK}": [5, 6, 9, 12],
    'aeth.syndrome.error_code == "PSN sequence error"': [5, 9],
    "aeth.syndrome.error_code == psn_sequence_error": [5, 9],
    "aeth.syndrome.error_code == “PSN sequence error”": [5, 9],
    "\ufeffbth.a\u00a0==\r\n true ": [1, 7],
    "reth.dmalen != 8": [2, 10],
    "not reth.dmalen == 8 and not rdma": [14, 15],
    "reth.dmalen not in {8}": [2, 10],
    "7 > vlan.priority and 7 >= vlan.id": [13],
    "vlan.id != 7": [7, 8, 9],
    "vlan xor ipv6": [13],
    "grh or vlan xor ipv6 and aeth": [7, 8, 10, 11, 12, 13],
    "(bth.opcode & 0b11100) == 4": [1, 2, 7, 10],
    "rdma.fabric == ROCE_V1 and bth.psn in {0..6 8}": [11, 12],
    "opa or opa.bth.psn": [],
    'payload contains "some" and payload[0] == 73': [1, 7],
    "payload[60:] == 0x3c3d3e3f": [2, 10],
    "eth.dst == 2:0:0:0:0:9": [1, 2, 3, 4, 5, 6],
    "frame.time_epoch > 1700000000.001299999": [14, 15],
    "  ": list(range(1, 16)),
}


@pytest.mark.parametrize("text", SELECTIONS)
def test_selections(cells, text):
    assert [int(number) for (number,) in cells(CAPTURE, "frame.number", "-Y", text)] == SELECTIONS[text]


# The caret must stand under the character after the §.
MISTAKES = {
    "§bth.pns == 1": "no field is named 'bth.pns'; the nearest are bth.psn",
    "§psn": "the nearest are bth.psn",
    "bth.psn §= 1": "write == or != to compare",
    "bth.psn ==§": "expected a value, but the filter ends",
    "aeth.msn == §16777216": "has 24 bits",
    "bth.psn == §-1": "needs a number",
    "bth.psn == §09": "needs a number",
    "bth.opcode == §RC_SEND_ONYL": "a name such as RC_SEND_ONLY",
    "(bth or reth§": "expected a closing bracket",
    "bth §reth": "expected `and`, `or` or the end",
    "bth and §and reth": "expected a field name",
    "ip.src == §192.0.2.256": "needs an IPv4 address",
    "ip.src == §fe80::1": "needs an IPv4 address",
    "eth.src == §02:00": "needs an Ethernet address",
    "bth.psn in {§9..5}": "runs backwards",
    "bth.psn in {§}": "expected a value",
    "bth.psn §contains 1": "needs bytes or text",
    'payload contains §"open': "never ends",
    'payload §matches "a.*b"': "regular expressions are not supported",
    "bth.psn§[0] == 1": "can be sliced",
    "ip.src§[4] == 01": "has only 4 bytes",
    "ip.src[0:2] == §0a": "has a length of 2",
    "frame[§5-2] == 01": "write a slice as",
    "frame[§1:0] == 01": "write a slice as",
    "immdt == §16": "is bytes, not a number",
    "ipv6.src & §::1": "only a number can be masked",
    "frame.time_epoch > §bth.psn": "can be compared",
}


@pytest.mark.parametrize("marked", MISTAKES)
def test_a_mistake_gets_its_cause_and_a_caret(dump, marked):
    ran = dump(CAPTURE, "-Y", marked.replace("§", ""))
    message, shown, caret = ran.err.splitlines()
    assert (ran.status, ran.out) == (2, "")
    assert MISTAKES[marked] in message
    assert (shown, caret) == (f"  {marked.replace('§', '')}", f"  {' ' * marked.index('§')}^")


WORDS = "bth.psn udp.port ip.addr grh.gid eth.src payload frame.time_epoch == != < & in not and or ( ) { } [ ] , .."
WORDS += ' 1 -1 0x10 1:2 1.5 10.0.0.0/8 fe80::/10 "a" contains NAK'


@settings(max_examples=100)
@given(st.sampled_from(WORDS.split()[:7]), st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=3), max_size=7))
def test_any_text_gives_a_mask_or_a_filter_error(field, rest):
    with contextlib.suppress(FilterError):
        assert Filter(" ".join([field, *rest]))(Decoded(Batch.of(varied_frames()))).shape == (15,)
