/* The monotonic clock in nanoseconds, read from the processor's time-stamp counter where that can be trusted. */
#ifndef JITSCOPE_CLOCK_H
#define JITSCOPE_CLOCK_H

#include "timer.h"

#include <time.h>

/* Takes the first of the two readings that give the counter's rate. */
INTERNAL void clock_start(void);

/* Takes the second, and switches to the counter, which is cheaper to read. Only the first call does anything. */
INTERNAL void clock_calibrate(void);

static inline int64_t monotonic(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

#if defined(__x86_64__) && defined(__linux__)
#define HAS_TIME_STAMP_COUNTER
#include <x86intrin.h>

/* One moment on both clocks. */
typedef struct {
    int64_t ns;
    uint64_t ticks;
} Reading;

INTERNAL extern Reading clock_origin;
INTERNAL extern uint64_t ns_per_tick; /* fixed point, 32 fractional bits; 0 while the counter is not in use */

static inline int64_t now(void)
{
    if (!ns_per_tick)
        return monotonic();
    unsigned __int128 ticks = __rdtsc() - clock_origin.ticks;
    return clock_origin.ns + (int64_t)((ticks * ns_per_tick) >> 32);
}
#else
static inline int64_t now(void)
{
    return monotonic();
}
#endif

#endif
