/* SDMA queues. The runtime pads the ring so that no packet wraps around its end. */
#include "queue.h"

#include <string.h>

enum { NOP = 0, COPY = 1, FENCE = 5, TRAP = 6, POLL = 8, ATOMIC = 10, FILL = 11, TIMESTAMP = 13 };
enum { COPY_LINEAR = 0, COPY_BOX = 4, ATOMIC_ADD_64 = 47, POLL_EQUAL = 3 };

static uint64_t wide(const uint32_t *words) { return words[0] | (uint64_t)words[1] << 32; }

static uint32_t bits(uint32_t word, unsigned first, unsigned count)
{
    return word >> first & ((1u << count) - 1);
}

static void *host_pointer(const uint32_t *words) { return host_address(wide(words)); }

/* One side of a box copy is five words: address, origin, row pitch and slice pitch. */
static char *box_row(const uint32_t *side, unsigned log2_element, uint64_t y, uint64_t z)
{
    uint64_t elements = bits(side[2], 0, 14) +
                        (bits(side[2], 16, 14) + y) * (bits(side[3], 13, 19) + 1) +
                        (bits(side[3], 0, 11) + z) * (bits(side[4], 0, 28) + 1);
    return (char *)host_pointer(side) + (elements << log2_element);
}

/* Returns the packet's length in words. */
static unsigned sdma_copy(struct queue *q, const uint32_t *w)
{
    uint64_t start = host_ns(), bytes = 0;
    unsigned kind = bits(w[0], 8, 8), log2_element = bits(w[0], 29, 3);
    if (kind == COPY_LINEAR) {
        bytes = bits(w[1], 0, 30) + 1;
        memmove(host_pointer(w + 5), host_pointer(w + 3), bytes);
    } else if (kind == COPY_BOX) {
        uint64_t row = (bits(w[11], 0, 14) + 1) << log2_element;
        for (unsigned z = 0; z <= bits(w[12], 0, 11); z++)
            for (unsigned y = 0; y <= bits(w[11], 16, 14); y++, bytes += row)
                memmove(box_row(w + 6, log2_element, y, z), box_row(w + 1, log2_element, y, z),
                        row);
    } else {
        die("unsupported SDMA copy: header 0x%08x", w[0]);
    }
    log_copy(q, start, host_ns(), bytes);
    return kind == COPY_LINEAR ? 7 : 13;
}

bool sdma_step(struct queue *q)
{
    if (q->read >= q->limit)
        return false;
    const uint32_t *w = (uint32_t *)((char *)q->at.ring + q->read % q->at.ring_bytes);
    unsigned words;
    switch (bits(w[0], 0, 8)) {
    case NOP: words = 1 + bits(w[0], 16, 14); break;
    case COPY: words = sdma_copy(q, w); break;
    case FENCE:
        STORE((uint32_t *)host_pointer(w + 1), w[3]);
        words = 4;
        break;
    case TRAP:
        event_set(bits(w[1], 0, 28));
        words = 2;
        break;
    case POLL:
        /* With the top bit clear it polls a register, which is how a cache flush is spelled. */
        if (bits(w[0], 31, 1)) {
            if (bits(w[0], 28, 3) != POLL_EQUAL)
                die("unsupported SDMA poll: header 0x%08x", w[0]);
            if ((LOAD((uint32_t *)host_pointer(w + 1)) & w[4]) != w[3])
                return false;
        }
        words = 6;
        break;
    case ATOMIC:
        if (bits(w[0], 25, 7) != ATOMIC_ADD_64)
            die("unsupported SDMA atomic: header 0x%08x", w[0]);
        __atomic_add_fetch((uint64_t *)host_pointer(w + 1), wide(w + 3), __ATOMIC_SEQ_CST);
        words = 8;
        break;
    case FILL: {
        uint32_t *out = host_pointer(w + 1);
        for (uint32_t i = 0; i <= bits(w[4], 0, 22) / 4; i++)
            out[i] = w[3];
        words = 5;
        break;
    }
    case TIMESTAMP:
        STORE((uint64_t *)host_pointer(w + 1),
              gpu_ticks(q->at.gpu, host_ns() - config()->early_ns));
        words = 3;
        break;
    default: die("unsupported SDMA packet: header 0x%08x", w[0]);
    }
    q->read += words * 4;
    STORE(q->at.read_pointer, q->read);
    return true;
}
