/* Asks the kernel whether a thread is running. */
#include "sampler.h"

#ifdef HAS_SAMPLER
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_THREADS 256
#define UNSHARE_FIRST 2 /* CLOSE_RANGE_UNSHARE, which old headers lack */

void leave_the_programs_descriptors(void)
{
#ifdef SYS_close_range
    syscall(SYS_close_range, 0U, ~0U, UNSHARE_FIRST);
#endif
}

/* The processor time of a thread, or -1 if it has ended. */
static int64_t processor_time(pid_t id)
{
    /* How Linux names a thread's clock. pthread_getcpuclockid would crash on a thread that has ended. */
    clockid_t clock = (clockid_t)(~(unsigned)id << 3 | 6);
    struct timespec time;
    if (clock_gettime(clock, &time) < 0)
        return -1;
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static int is_runnable(pid_t id)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", (int)id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[Py_MAX(length, 0)] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end && strncmp(name_end, ") R", 3) == 0;
}

static int is_task_running(pid_t id)
{
    int64_t before = processor_time(id);
    if (before < 0)
        return 0;
    return processor_time(id) > before || is_runnable(id);
}

int is_running(const PyThreadState *thread)
{
    unsigned long id;
    return read_memory(&thread->native_thread_id, &id, sizeof id) && id && is_task_running((pid_t)id);
}

PyThreadState *find_running_thread(const PyThreadState *asleep)
{
    static unsigned turn; /* the last one found, so that threads that run side by side share the samples evenly */
    PyThreadState *threads[MAX_THREADS], *thread = first_thread();
    unsigned count = 0;
    for (int seen = 0; thread && seen < MAX_THREADS; seen++) {
        if (thread != asleep)
            threads[count++] = thread;
        if (!read_memory(&thread->next, &thread, sizeof thread))
            break;
    }
    for (unsigned asked = 0; asked < count; asked++) {
        turn = (turn + 1) % count;
        if (is_running(threads[turn]))
            return threads[turn];
    }
    return NULL;
}
#endif
