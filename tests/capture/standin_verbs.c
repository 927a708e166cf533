/* A libibverbs with one adapter, standin0, compiled against the real header. It aborts on a call that breaks the rules.
 *
 * STANDIN_PCAP       the packets that the sniffer sees
 * STANDIN_TOTAL      how many, going round the file (default: each once)
 * STANDIN_BURST      how many arrive while the program sleeps (default 8); those that find no receive are lost
 * STANDIN_IB         the port is InfiniBand
 * STANDIN_CLOCK      the adapter stamps packet n with this many nanoseconds plus 100 n
 * STANDIN_COUNTER    a file that counts the packets that found no receive, as out_of_buffer does
 * STANDIN_FAIL_AT    this packet's receive fails
 * STANDIN_BREAK_AT   it fails and puts the queue pair in the error state
 * STANDIN_REFUSE     this call fails, with STANDIN_ERRNO
 * STANDIN_LOG        a file for the set-up and teardown calls, and "idle" once every packet has arrived
 */
#include <assert.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include "packets.h"

#undef ibv_query_port
#undef ibv_reg_mr

struct receive { uint64_t id; struct ibv_sge piece; };

static struct ibv_device device = { .name = "standin0" };
static struct verbs_context extended;
static struct ibv_pd domain;
static struct ibv_mr region;
static struct ibv_comp_channel channel;
static struct ibv_cq_ex stamping;
#define queue (*(struct ibv_cq *)&stamping)
static struct ibv_wc current;
static struct ibv_qp pair;
static struct ibv_flow flow;
static struct receive *posted;
static struct ibv_wc *done;
static struct packet *packets;
static long slots, posts, fills, polls, count, total, arrived, unacknowledged, lost, fail_at, break_at;
static int listed, attached, events[2];

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

static int refused(const char *call)
{
    if (getenv("STANDIN_REFUSE") && !strcmp(getenv("STANDIN_REFUSE"), call)) return errno = setting("STANDIN_ERRNO", EINVAL);
    FILE *log = fopen(getenv("STANDIN_LOG"), "a");
    fprintf(log, "%s\n", call);
    fclose(log);
    return 0;
}

static void complete(enum ibv_wc_status status, const struct packet *packet)
{
    struct receive *receive = &posted[fills % slots];
    if (packet && packet->size > receive->piece.length) status = IBV_WC_LOC_LEN_ERR;
    if (!status) memcpy((void *)receive->piece.addr, packet->bytes, packet->size);
    done[fills++ % slots] = (struct ibv_wc){ .wr_id = receive->id, .status = status, .byte_len = status ? ~0u : packet->size,
                                              .imm_data = arrived };
}

static void flush(void)
{
    while (pair.state == IBV_QPS_ERR && fills < posts) complete(IBV_WC_WR_FLUSH_ERR, NULL);
}

static void burst(void)
{
    for (long left = setting("STANDIN_BURST", 8); left && attached && arrived < total; left--) {
        struct packet *packet = &packets[arrived++ % count];
        if (fills == posts) { lost++; continue; }
        complete(arrived == fail_at || arrived == break_at ? IBV_WC_GENERAL_ERR : IBV_WC_SUCCESS, packet);
        if (arrived == break_at) pair.state = IBV_QPS_ERR, flush();
    }
    if (getenv("STANDIN_COUNTER")) {
        FILE *counter = fopen(getenv("STANDIN_COUNTER"), "w");
        fprintf(counter, "%ld\n", 1000 + lost);
        fclose(counter);
    }
    if (arrived == total) refused("idle");
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *out)
{
    int given = 0;
    assert(cq == &queue);
    while (given < room && polls < fills) out[given++] = done[polls++ % slots];
    return given;
}

static int polling;

static int next_poll(struct ibv_cq_ex *cq)
{
    assert(polling);
    if (!poll_cq(&queue, 1, &current)) return ENOENT;
    cq->status = current.status, cq->wr_id = current.wr_id;
    return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *how)
{
    assert(!polling++ && !how->comp_mask);
    return next_poll(cq) ? (polling = 0, ENOENT) : 0;
}

static void end_poll(struct ibv_cq_ex *cq) { assert(polling--); }
static uint32_t read_byte_len(struct ibv_cq_ex *cq) { assert(!current.status); return current.byte_len; }
static uint64_t read_time(struct ibv_cq_ex *cq) { return setting("STANDIN_CLOCK", 0) + 100 * current.imm_data; }

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *wanted)
{
    assert(wanted->wc_flags == (IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK));
    if (!getenv("STANDIN_CLOCK")) return errno = EOPNOTSUPP, NULL;
    stamping = (struct ibv_cq_ex){ .start_poll = start_poll, .next_poll = next_poll, .end_poll = end_poll,
                                   .read_byte_len = read_byte_len, .read_completion_wallclock_ns = read_time };
    return (struct ibv_cq_ex *)ibv_create_cq(context, wanted->cqe, NULL, wanted->channel, 0);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    assert(cq == &queue && !solicited_only);
    return arrived < total && attached ? write(events[1], "", 1) != 1 : 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
    assert(qp == &pair && bad && pair.state != IBV_QPS_RESET);
    for (; request; request = request->next) {
        struct ibv_sge piece = *request->sg_list;
        assert(request->num_sge == 1 && piece.lkey == region.lkey && posts - polls < slots);
        assert(piece.addr >= (uintptr_t)region.addr && piece.addr + piece.length <= (uintptr_t)region.addr + region.length);
        posted[posts++ % slots] = (struct receive){ request->wr_id, piece };
    }
    flush();
    return 0;
}

static struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *rule)
{
    assert(qp->state == IBV_QPS_RTR && posts == slots);
    assert(rule->type == IBV_FLOW_ATTR_SNIFFER && rule->size == sizeof *rule && !rule->num_of_specs && rule->port);
    return refused("create_flow") ? NULL : (attached = 1, &flow);
}

static int destroy_flow(struct ibv_flow *which) { assert(which == &flow); attached = 0; return refused("destroy_flow"); }

struct ibv_device **ibv_get_device_list(int *found)
{
    static struct ibv_device *list[] = { &device, NULL };
    *found = listed = 1;
    return list;
}

void ibv_free_device_list(struct ibv_device **list) { listed = 0; }
const char *ibv_get_device_name(struct ibv_device *which) { return which->name; }

struct ibv_context *ibv_open_device(struct ibv_device *which)
{
    assert(which == &device && listed);
    count = load_packets(getenv("STANDIN_PCAP"), &packets);
    total = setting("STANDIN_TOTAL", count), fail_at = setting("STANDIN_FAIL_AT", 0), break_at = setting("STANDIN_BREAK_AT", 0);
    extended = (struct verbs_context){ .sz = sizeof extended, .ibv_create_flow = create_flow, .ibv_destroy_flow = destroy_flow };
    extended.create_cq_ex = create_cq_ex;
    extended.context.ops = (struct ibv_context_ops){ .poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_recv = post_recv };
    extended.context.abi_compat = getenv("STANDIN_OLD_ABI") ? NULL : __VERBS_ABI_IS_EXTENDED;
    return refused("open_device") ? NULL : &extended.context;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out)
{
    ((struct ibv_port_attr *)out)->link_layer = getenv("STANDIN_IB") ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
    return port == 1 || port == 2 ? 0 : EINVAL;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t length, int access)
{
    assert(pd == &domain && access == IBV_ACCESS_LOCAL_WRITE);
    region = (struct ibv_mr){ .addr = start, .length = length, .lkey = 0x5eed };
    return refused("reg_mr") ? NULL : &region;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    if (pipe(events)) abort();
    channel.fd = events[0];
    return refused("create_comp_channel") ? NULL : &channel;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *to, int vector)
{
    assert(to == &channel);
    queue.cqe = entries;
    return refused("create_cq") ? NULL : &queue;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *shape)
{
    assert(shape->qp_type == (getenv("STANDIN_IB") ? IBV_QPT_UD : IBV_QPT_RAW_PACKET));
    assert(shape->recv_cq == &queue && shape->cap.max_recv_sge == 1 && shape->cap.max_recv_wr <= queue.cqe);
    slots = shape->cap.max_recv_wr;
    posted = calloc(slots, sizeof *posted), done = calloc(slots, sizeof *done);
    return refused("create_qp") ? NULL : &pair;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *to, int mask)
{
    int for_init = IBV_QP_PORT | (getenv("STANDIN_IB") ? IBV_QP_PKEY_INDEX | IBV_QP_QKEY : 0);
    assert(mask == (IBV_QP_STATE | (to->qp_state == IBV_QPS_INIT ? for_init : 0)));
    assert(to->qp_state == IBV_QPS_RESET || (to->qp_state == qp->state + 1 && to->port_num));
    if ((qp->state = to->qp_state) == IBV_QPS_RESET) posts = fills = polls = 0;
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *from, struct ibv_cq **cq, void **user)
{
    char event;
    if (read(from->fd, &event, 1) != 1) return -1;
    *cq = &queue, *user = NULL, unacknowledged++;
    burst();
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned events) { assert(cq == &queue); unacknowledged -= events; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return refused("alloc_pd") ? NULL : &domain; }
int ibv_destroy_qp(struct ibv_qp *qp) { return refused("destroy_qp"); }
int ibv_destroy_cq(struct ibv_cq *cq) { assert(!unacknowledged); return refused("destroy_cq"); }
int ibv_destroy_comp_channel(struct ibv_comp_channel *which) { return refused("destroy_comp_channel"); }
int ibv_dereg_mr(struct ibv_mr *mr) { return refused("dereg_mr"); }
int ibv_dealloc_pd(struct ibv_pd *pd) { return refused("dealloc_pd"); }
int ibv_close_device(struct ibv_context *context) { return refused("close_device"); }
