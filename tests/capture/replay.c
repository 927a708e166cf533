/* replay INTERFACE PCAP TOTAL: send TOTAL packets, going round the file, as fast as Linux takes them. */
#define _GNU_SOURCE
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include "packets.h"

enum { AT_ONCE = 64 };

int main(int argc, char **argv)
{
    struct packet *packets = NULL;
    if (argc != 4) return 2;
    long count = load_packets(argv[2], &packets), total = atol(argv[3]);
    struct sockaddr_ll link = { .sll_family = AF_PACKET, .sll_ifindex = if_nametoindex(argv[1]) };
    int out = socket(AF_PACKET, SOCK_RAW, 0);
    if (bind(out, (struct sockaddr *)&link, sizeof link)) return perror("bind"), 1;
    for (long sent = 0; sent < total;) {
        struct iovec pieces[AT_ONCE];
        struct mmsghdr messages[AT_ONCE];
        int ready = 0;
        for (; ready < AT_ONCE && sent + ready < total; ready++) {
            struct packet *next = &packets[(sent + ready) % count];
            pieces[ready] = (struct iovec){ next->bytes, next->size };
            messages[ready] = (struct mmsghdr){ { .msg_iov = &pieces[ready], .msg_iovlen = 1 } };
        }
        int taken = sendmmsg(out, messages, ready, 0);
        if (taken < 0) return perror("send"), 1;
        sent += taken;
    }
    return 0;
}
