/* The least that timing a call can cost with the system's clock. */
#include <time.h>

volatile long long elapsed;

void read_clocks(int count)
{
    struct timespec start, end;
    for (int i = 0; i < count; i++) {
        clock_gettime(CLOCK_MONOTONIC, &start);
        clock_gettime(CLOCK_MONOTONIC, &end);
        elapsed = (end.tv_sec - start.tv_sec) * 1000000000LL + end.tv_nsec - start.tv_nsec;
    }
}
