"""How `tshark -T fields` prints, so that scripts which parse it can stay as they are."""

from functools import cache
from typing import NamedTuple

from rdmascope.decode.catalog import Entry
from rdmascope.errors import RdmascopeError


class Printing(NamedTuple):
    """The options of `-E`."""

    bom: bool = False
    header: bool = False
    separator: str = "\t"
    occurrence: str = "a"  # or the first or last alone
    aggregator: str = ","
    quote: str = ""


_YES_OR_NO = {"y": True, "n": False}
_SPACES = {"/t": "\t", "/s": " "}
_CHOICES: dict[str, dict[str, str] | dict[str, bool]] = {
    "bom": _YES_OR_NO,
    "header": _YES_OR_NO,
    "separator": _SPACES,
    "occurrence": {"f": "f", "l": "l", "a": "a"},
    "aggregator": _SPACES,
    "quote": {"d": '"', "s": "'", "n": ""},
}


def printing_option(text: str) -> tuple[str, str | bool]:
    name, _, value = text.partition("=")
    if name not in _CHOICES:
        raise RdmascopeError(f"{name!r} is none of {', '.join(_CHOICES)}")
    choices = _CHOICES[name]
    if value in choices:
        return name, choices[value]
    if choices is _SPACES and len(value) == 1 and value.isascii():
        return name, value
    others = " or one ASCII character" if choices is _SPACES else ""
    raise RdmascopeError(f"{name} takes {', '.join(choices)}{others}, not {value!r}")


def hex_digits(entry: Entry) -> int:
    """0 for a field that tshark prints in decimal, or lacks."""
    return _digits_by_name().get(entry.name, 0)


@cache
def _digits_by_name() -> dict[str, int]:
    found, header = {}, ""
    for digits, words in _HEXADECIMAL.items():
        for word in words.split():
            if word.endswith(":"):
                header = word[:-1]
            else:
                found[f"{header}.{word}"] = digits
    return found


# By number of digits: each header, and then its fields. Written by scripts/tshark_hex.py.
_HEXADECIMAL = {
    2: """
        classportinfo: baseversion classversion redirectsl redirecttc reserved resptimevalue trapsl traptc cm.rej:
        msgrej rejinfolen cm.rep: e2eflowctrl failoveracc initdepth respres rnrretrcount srq tgtackdelay cm.req:
        alt_hoplim alt_localacktout alt_sl alt_subnetlocal alt_tfcclass e2eflowctrl ext_transport initdepth
        localresptout maxcmretr pppmtu prim_hoplim prim_localacktout prim_sl prim_subnetlocal prim_tfcclass rdcexist
        remoteresptout responderres retrcount rnrretrcount srq transpsvctype cm.req.ip_cm: ipv majv minv
        cm.req.serviceid: protocol fcoib: sig sof geneve: flags infiniband_sdp.bsdh: flags mid informinfo: isgeneric
        resptimevalue subscribe ip: dsfield iser: flags iser.flags: opcode iwarp_rdma: opcode term_errcode
        term_errcode_ddp_tagged term_errcode_ddp_untagged term_errcode_llp term_errcode_rdma term_etype term_etype_ddp
        term_etype_llp term_etype_rdma term_layer ledinfo: ledmask linearforwardingtable: port linkrecord: fromport
        toport lrh: lnh vl mad: baseversion classversion method mgmtclass mcmemberrecord: hoplimit joinstate mtu
        mtuselector packetlifetime packetlifetimeselector proxyjoin rate rateselector scope sl tclass multipathrecord:
        dgidcount gidscope hoplimit independenceselector mtu mtuselector numbpath packetlifetime
        packetlifetimeselector rate rateselector rawtraffic reversible sgidcount sl tclass nodeinfo: baseversion
        classversion localportnum nodetype numports notice: isgeneric noticetoggle type nvme.cmd: fuse_op opc psdt
        nvme.cmd.sgl: subtype type nvme.fabrics.cmd: fctype nvme.fabrics.cmd.connect: cattr opa.bth: opcode
        opa.informinfo: resptimevalue subscribe opa.linearforwardingtable: port opa.linkrecord: toport opa.mad:
        baseversion classversion method mgmtclass opa.mcmemberrecord: mtu mtuselector packetlifetime
        packetlifetimeselector proxyjoin rate rateselector scope tclass opa.multipathrecord: independenceselector mtu
        mtuselector numbpath packetlifetime packetlifetimeselector rate rateselector tclass opa.nodeinfo: baseversion
        classversion nodetype opa.notice: isgeneric type opa.pathrecord: mtu mtuselector numbpath packetlifetime
        packetlifetimeselector preference rate rateselector tclass opa.portinfo: lmc localportnum
        partitionenforcementinbound partitionenforcementoutbound opa.rmpp: rmppstatus rmpptype rmppversion rresptime
        opa.sa: inputportnum outputportnum portnum opa.snc: direction portnumber opa.switchinfo: lifetimevalue
        opa.tracerecord: entryport exitport nodetype opa.trap: drhopcount method portno sl opa.vlarbitrationtable: vl
        weight p_keytable: membershiptype pathrecord: hoplimit mtu mtuselector numbpath packetlifetime
        packetlifetimeselector preference rate rateselector rawtraffic reversible tclass portcounters: portselect
        portcounters_ext: portselect portinfo: clientreregister filterrawinbound filterrawoutbound guidcap hoqlife
        inittype inittypereply linkdowndefaultstate linkspeedactive linkspeedenabled linkspeedsupported
        linkwidthactive linkwidthenabled linkwidthsupported lmc localphyerrors localportnum m_keyprotectbits
        mastersmsl mtucap neighbormtu operationalvls overrunerrors partitionenforcementinbound
        partitionenforcementoutbound portphysicalstate portstate resptimevalue subnettimeout vlarbitrationhighcap
        vlarbitrationlowcap vlcap vlhighlimit vlstallcount randomforwardingtable: lmc port valid rmpp: rmppflags
        rmppstatus rmpptype rmppversion rresptime sa: blocknum_eightbit inputportnum outputportnum portnum position
        sltovlmappingtable: sltovlhighbits sltovllowbits sminfo: priority smstate smpdirected: hopcount hoppointer
        switchinfo: defaultmulticastnotprimaryport defaultmulticastprimaryport defaultport enhancedportzero
        filterrawinboundcap filterrawoutboundcap inboundenforcementcap lifetimevalue optimizedsltovlmappingprogramming
        outboundenforcementcap portstatechange tracerecord: entryport exitport nodetype trap: drhopcount drnotice
        drpathtruncated linkspeecenabledchange linkwidthenabledchange method nodedescriptionchange otherlocalchanges
        portno sl vlarbitrationtable: vl weight
    """,
    4: """
        arp.proto: type classportinfo: capabilitymask redirectlid redirectpkey traplid trappkey cm.rej: reason cm.req:
        pkey cm.req.ip_cm: sport cm.req.serviceid: dport eoib: ip_chk tcp_chk version eth: type geneve: proto_type
        gre: proto informinfo: lidrangebegin lidrangeend trapnumberdeviceid type informinforecord: enum ip: checksum
        id ipoib: reserved type iser: ird ord iwarp_mpa: marker_res linkrecord: fromlid servicep_key tolid macc:
        opcode macc.cbfc: enbv mad: attributeid classspecific status mcmemberrecord: mlid p_key
        multicastforwardingtable: portmask multipathrecord: p_key nodeinfo: deviceid partitioncap notice: issuerlid
        noticecount trapnumberdeviceid nvme-rdma.cm.rej: status nvme-rdma.cm.req: cntlid nvme.cmd: cid fua nvme.cqe:
        cid sqhd sqid status nvme.cqe.status: sc sct opa.9b: dlid slid opa.bth: p_key opa.informinfo: type opa.mad:
        attributeid status opa.mcmemberrecord: mlid p_key opa.multipathrecord: p_key sl opa.nodeinfo: deviceid
        partitioncap opa.p_keytable: p_keybase opa.pathrecord: dlid p_key sl slid opa.portinfo: diagcode
        m_keyleaseperiod m_keyviolations p_keyviolations q_keyviolations opa.sa: attributeoffset opa.sminfo: priority
        smstate opa.switchinfo: partitionenforcementcap opa.tracerecord: idgeneration opa.trap: attributeid datavalid
        pkey p_keytable: p_keybase pathrecord: dlid p_key sl slid portcounters: counterselect portcounters_ext:
        counterselect portinfo: diagcode lid m_keyleaseperiod m_keyviolations mastersmlid maxcredithint
        p_keyviolations q_keyviolations randomforwardingtable: lid rwh: etype sa: attributeoffset blocknum_ninebit
        blocknum_sixteenbit endportlid lid sll: etype smb_direct: flags smb_direct.version: max min negotiated
        smpdirected: drdlid drslid smpstatus switchinfo: lidsperport linearfdbcap linearfdbtop multicastfdbcap
        partitionenforcementcap randomfdbcap tcp: checksum flags tracerecord: idgeneration trap: attributeid drslid
        lidaddr lidaddr1 lidaddr2 pkey udp: checksum variant: crc vlan: etype vxlan: flags
    """,
    6: """
        bth: destqp classportinfo: redirectfl redirectqp trapfl trapqp cm.rep: localeecn localqpn startpsn cm.req:
        localeecn localqpn remoteeecn remoteqpneecn startpsn geneve: vni informinfo: producertypevendorid qpn
        ipoib.daddr: qpn ipv6: flow mcmemberrecord: flowlabel multipathrecord: flowlabel nodeinfo: vendorid notice:
        producertypevendorid opa.bth: destqp opa.deth: srcqp opa.informinfo: qpn opa.nodeinfo: vendorid pathrecord:
        flowlabel portinfo: linkroundtriplatency trap: qp1 qp2
    """,
    8: """
        classportinfo: capabilitymask2 redirectqkey trapqkey cm: rep req cm.dreq: localcommid remotecommid cm.drsp:
        localcommid remotecommid cm.rej: localcommid remotecommid cm.rep: localqkey remotecommid cm.req: alt_flowlabel
        alt_pktrate localqkey prim_flowlabel prim_pktrate cm.rtu: localcommid remotecommid deth: srcqp
        infiniband_sdp.bsdh: mseq mseqack invariant: crc ipv6: tclass iser: read_stag write_stag iwarp_ddp: stag
        iwarp_mpa: crc crc_check iwarp_rdma: sinkstag srcstag linkrecord: servicelease mad: attributemodifier
        mcmemberrecord: q_key nodeinfo: revision nvme.cmd: dword10 dword11 dword12 dword13 dword14 dword15 nsid
        nvme.cmd.sgl1: key nvme.cqe: dword0 dword1 opa.deth: q_key opa.ieth: r_key opa.immdt: data opa.informinfo:
        lidrangebegin lidrangeend opa.kdeth: hcrc j_key kver offset tid tidctrl opa.linkrecord: tolid opa.mad:
        attributemodifier opa.mcmemberrecord: hoplimit q_key sl opa.multipathrecord: flowlabel hoplimit opa.nodeinfo:
        revision opa.notice: issuerlid opa.pathrecord: flowlabel hoplimit rawtraffic opa.portinfo: capabilitymask lid
        mastersmlid opa.rmpp: data1 data2 newwindowlast payloadlength segmentnumber opa.sa: endportlid lid position
        opa.servicerecord: servicelease opa.sminfo: actcount opa.snc.pbc: pbcinserthcrc pbcstaticratecontrolcnt
        opa.snc.rhf: egrindex rcvtypeerr opa.switchinfo: linearfdbcap linearfdbtop multicastfdbcap multicastfdbtop
        opa.trap: attributemodifier capabilitymask drslid key lidaddr portinfo: capabilitymask
        portinfo.capabilitymask: automaticmigrationsupported bootmanagementsupported capabilitymasknoticesupported
        clientregistrationsupported communicationmanagementsupported devicemanagementsupported drnoticesupported issm
        ledinfosupported linkroundtriplatencysupported linkspeedwidthpairstablesupported mkeynvram noticesupported
        optionalipdsupported otherlocalchangesnoticesupported pkeynvram pkeyswitchexternalporttrapsupported
        reinitsupported slmappingsupported smdisabled snmptunnelingsupported systemimageguidsupported trapsupported
        vendorclasssupported reth: r_key rmpp: data1 data2 newwindowlast payloadlength segmentnumber rpc: xid
        rpcordma: rdma_handle xid smb2: chain_offset flags nt_status protocol_id tid smb_direct: status sminfo:
        actcount trap: attributemodifier capabilitymask key
    """,
    16: """
        cm.rep: localcaguid cm.req: localcaguid serviceid deth: q_key iser: read_base_offset write_base_offset
        iwarp_ddp: tagged_offset iwarp_rdma: sinkto srcto iwarp_rdma.atomic: add_mask compare_mask swap_mask
        linkrecord: serviceid mad: transactionid nodeinfo: nodeguid portguid systemimageguid nvme.cmd: slba
        nvme.cmd.sgl1: addr opa.mad: transactionid opa.multicastforwardingtable: portmask opa.nodeinfo: nodeguid
        portguid systemimageguid opa.reth: va opa.sa: componentmask smkey opa.sminfo: guid sm_key opa.tracerecord:
        chassisid entryportid exitportid nodeid opa.trap: mkey systemimageguid portinfo: guid m_key reth: va rpcordma:
        rdma_offset sa: componentmask smkey smb2: sesid sminfo: guid sm_key smpdirected: d smplid: mkey switchinfo:
        guid tracerecord: chassisid entryportid exitportid gidprefix nodeid trap: mkey systemimageguid
    """,
}
