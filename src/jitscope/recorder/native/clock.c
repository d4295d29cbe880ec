/* Measures the rate of the time-stamp counter against the monotonic clock. */
#include "clock.h"

#ifdef HAS_TIME_STAMP_COUNTER

#define TRIES 16
#define CALIBRATION_NS 5000000 /* gives about five digits; importing a framework has usually taken far longer */

Reading clock_origin;
uint64_t ns_per_tick;

/* The tightest of several tries, in case the thread is descheduled between the two clocks. */
static Reading read_both(void)
{
    Reading best = {0, 0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t before = __rdtsc();
        int64_t ns = monotonic();
        uint64_t width = __rdtsc() - before;
        if (width < tightest) {
            tightest = width;
            best = (Reading){ns, before + width / 2};
        }
    }
    return best;
}

static int linux_trusts_counter(void)
{
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
    if (!file)
        return 0;
    char name[8] = "";
    int trusted = fgets(name, sizeof name, file) && strcmp(name, "tsc\n") == 0;
    fclose(file);
    return trusted;
}

void clock_start(void)
{
    clock_origin = read_both();
}

void clock_calibrate(void)
{
    static int done;
    if (done)
        return;
    done = 1;
    if (!linux_trusts_counter())
        return;

    Reading second = read_both();
    while (second.ns - clock_origin.ns < CALIBRATION_NS)
        second = read_both();
    unsigned __int128 elapsed_ns = second.ns - clock_origin.ns;
    ns_per_tick = (elapsed_ns << 32) / (second.ticks - clock_origin.ticks);
}

#else

void clock_start(void) {}
void clock_calibrate(void) {}

#endif
