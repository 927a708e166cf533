/* Loads the packets of a little-endian pcap file, for the test programs beside it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct packet { unsigned char *bytes; uint32_t size; };

static long load_packets(const char *path, struct packet **packets)
{
    FILE *file = fopen(path, "rb");
    uint32_t header[4];
    long count = 0;
    if (!file || fseek(file, 24, SEEK_SET)) abort();
    for (; fread(header, sizeof header, 1, file) == 1; count++) {
        if (count % 4096 == 0) *packets = realloc(*packets, (count + 4096) * sizeof **packets);
        (*packets)[count] = (struct packet){ malloc(header[2]), header[2] };
        if (fread((*packets)[count].bytes, header[2], 1, file) != 1) abort();
    }
    fclose(file);
    return count;
}
