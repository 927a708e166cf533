"""The part of infiniband/verbs.h that a sniffer needs, for ctypes. Names are the header's; a test checks each offset.

The host's own library is loaded at run time, because its providers must match the host's drivers.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64
from ctypes import c_void_p as pointer
from typing import Any

from rdmascope.errors import CaptureError

IBV_ACCESS_LOCAL_WRITE = 1
IBV_QPT_UD, IBV_QPT_RAW_PACKET = 4, 8
IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR = 0, 1, 2
IBV_QP_STATE, IBV_QP_PKEY_INDEX, IBV_QP_PORT, IBV_QP_QKEY = 0x01, 0x10, 0x20, 0x40
IBV_FLOW_ATTR_SNIFFER = 3
IBV_LINK_LAYER_ETHERNET = 2
IBV_WC_SUCCESS, IBV_WC_WR_FLUSH_ERR = 0, 5

IBV_WC_EX_WITH_BYTE_LEN, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK = 1, 1 << 11

INSTALL = "sudo apt install libibverbs1 ibverbs-providers (or: sudo dnf install libibverbs)"


def _struct(*groups: tuple[Any, str]) -> Any:
    """Each group is a type and the members that have it. Those that start with _ stand for members we skip."""
    members = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Struct", (Structure,), {"_fields_": members})


ibv_wc = _struct((c_uint64, "wr_id"), (c_uint32, "status opcode vendor_err byte_len"), (c_uint32 * 6, "_rest"))
ibv_sge = _struct((c_uint64, "addr"), (c_uint32, "length lkey"))
ibv_recv_wr = _struct((c_uint64, "wr_id"), (c_size_t, "next sg_list"), (c_int, "num_sge"))
ibv_mr = _struct((pointer, "context pd addr"), (c_size_t, "length"), (c_uint32, "handle lkey rkey"))
ibv_comp_channel = _struct((pointer, "context"), (c_int, "fd refcnt"))
ibv_flow_attr = _struct(
    (c_uint32, "comp_mask type"), (c_uint16, "size priority"), (c_uint8, "num_of_specs port"), (c_uint32, "flags")
)
ibv_qp_cap = _struct((c_uint32, "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data"))
ibv_qp_init_attr = _struct(
    (pointer, "qp_context send_cq recv_cq srq"), (ibv_qp_cap, "cap"), (c_int, "qp_type sq_sig_all")
)
ibv_qp_attr = _struct(
    (c_uint32, "qp_state cur_qp_state path_mtu path_mig_state qkey rq_psn sq_psn dest_qp_num qp_access_flags"),
    (ibv_qp_cap, "cap"),
    (c_uint64 * 8, "_paths"),
    (c_uint16, "pkey_index alt_pkey_index"),
    (c_uint8, "en_sqd_async_notify sq_draining max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num"),
    (c_uint8 * 14, "_rest"),
)
ibv_port_attr = _struct(
    (c_uint32, "state max_mtu active_mtu"),
    (c_uint8 * 34, "_between"),
    (c_uint8, "link_layer"),
    (c_uint8 * 81, "_room_to_grow"),
)

ibv_cq_init_attr_ex = _struct(
    (c_uint32, "cqe"),
    (pointer, "cq_context channel"),
    (c_uint32, "comp_vector"),
    (c_uint64, "wc_flags"),
    (c_uint32, "comp_mask flags"),
    (pointer, "parent_domain"),
)
_MUTEX_BYTES = 48 if os.uname().machine == "aarch64" else 40
# It starts as an ibv_cq does, and serves as one.
ibv_cq_ex = _struct(
    (c_uint64 * ((88 + _MUTEX_BYTES) // 8), "_plain"),
    (c_uint32, "comp_mask status"),
    (c_uint64, "wr_id"),
    (pointer, "start_poll next_poll end_poll read_opcode read_vendor_err read_byte_len"),
    (pointer * 11, "_between"),
    (pointer, "read_completion_wallclock_ns"),
)

# These six calls are inline in the header: they go through pointers that lie around the context.
ibv_context_ops = _struct(
    (pointer * 11, "_before"),
    (CFUNCTYPE(c_int, pointer, c_int, pointer), "poll_cq"),
    (CFUNCTYPE(c_int, pointer, c_int), "req_notify_cq"),
    (pointer * 13, "_between"),
    (CFUNCTYPE(c_int, pointer, pointer, pointer), "post_recv"),
    (pointer * 5, "_after"),
)
ibv_context = _struct(
    (pointer, "device"),
    (ibv_context_ops, "ops"),
    (c_int, "cmd_fd async_fd num_comp_vectors"),
    (c_uint64 * (_MUTEX_BYTES // 8), "mutex"),
    (c_size_t, "abi_compat"),
)
# The end of the structure: new members are added at its start.
verbs_context = _struct(
    (CFUNCTYPE(pointer, pointer, pointer), "create_cq_ex"),
    (pointer * 2, "_before"),
    (CFUNCTYPE(c_int, pointer), "ibv_destroy_flow"),
    (pointer, "_placeholder"),
    (CFUNCTYPE(pointer, pointer, pointer, use_errno=True), "ibv_create_flow"),
    (pointer * 8, "_between"),
    (c_size_t, "sz"),
    (ibv_context, "context"),
)

_EXPORTED: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "ibv_get_device_list": (POINTER(pointer), pointer),
    "ibv_free_device_list": (None, pointer),
    "ibv_get_device_name": (c_char_p, pointer),
    "ibv_open_device": (pointer, pointer),
    "ibv_close_device": (c_int, pointer),
    "ibv_query_port": (c_int, pointer, c_uint8, pointer),
    "ibv_alloc_pd": (pointer, pointer),
    "ibv_dealloc_pd": (c_int, pointer),
    "ibv_reg_mr": (pointer, pointer, pointer, c_size_t, c_int),
    "ibv_dereg_mr": (c_int, pointer),
    "ibv_create_comp_channel": (pointer, pointer),
    "ibv_destroy_comp_channel": (c_int, pointer),
    "ibv_create_cq": (pointer, pointer, c_int, pointer, pointer, c_int),
    "ibv_destroy_cq": (c_int, pointer),
    "ibv_get_cq_event": (c_int, pointer, pointer, pointer),
    "ibv_ack_cq_events": (None, pointer, c_uint32),
    "ibv_create_qp": (pointer, pointer, pointer),
    "ibv_modify_qp": (c_int, pointer, pointer, c_int),
    "ibv_destroy_qp": (c_int, pointer),
}


def load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libibverbs.so.1", use_errno=True)
    except OSError:
        raise CaptureError(f"RDMA devices need libibverbs; install it with: {INSTALL}") from None
    for name, (result, *arguments) in _EXPORTED.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@contextmanager
def devices(library: ctypes.CDLL) -> Iterator[dict[str, int]]:
    """By name. The pointers are good only inside the `with`."""
    count = c_int()
    if not (listed := library.ibv_get_device_list(ctypes.byref(count))):
        yield {}
        return
    try:
        yield {os.fsdecode(library.ibv_get_device_name(device)): device for device in listed[: count.value]}
    finally:
        library.ibv_free_device_list(listed)


def device_names() -> list[str]:
    with devices(load()) as found:
        return list(found)


def flow_calls(context: int) -> Any:
    """The `verbs_context` around a context. None unless it has both flow calls."""
    if ibv_context.from_address(context).abi_compat == c_size_t(-1).value:
        extended = verbs_context.from_address(context - verbs_context.context.offset)
        if extended.sz >= ctypes.sizeof(verbs_context) and extended.ibv_create_flow and extended.ibv_destroy_flow:
            return extended
    return None
