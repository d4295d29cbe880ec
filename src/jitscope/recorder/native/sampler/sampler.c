/* The sampler's thread: when it looks, and at which of the program's threads. */
#include "sampler.h"

#ifdef HAS_SAMPLER
#include "../clock.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MILLISECOND 1000000LL
#define FIRST_INTERVAL (2 * MILLISECOND) /* so that a short run has enough samples */
#define LAST_INTERVAL (10 * MILLISECOND)
#define AGE_PER_INTERVAL 2000            /* between those two, the interval grows with the length of the run */
#define PAUSE_PER_WORK 100               /* deep stacks are sampled less often, to keep within 1% of a processor */
#define LONGEST_SAMPLE (250 * MILLISECOND) /* a longer gap means that the whole process was stopped */

static struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stop_requested;
    int exists, should_stop;
    pid_t id;
    const PyThreadState *lead; /* the thread whose time is the rest, or NULL if the rest is not wanted */
    int wants_stages;
    int64_t first_start, last_look, next_look, usual_work;
    int64_t stopped_at; /* when the thread was last told to end */
    unsigned seed;
} sampler;

/* ---- One look ---- */

static void sample_building_threads(int64_t ns)
{
    for (int i = 0; i < MAX_ACTIVE_THREADS; i++) {
        ActiveThread seen = active_threads[i];
        if (seen.thread && seen.activity >= BUILDING)
            samples_add(seen.thread, IN_STAGE + seen.activity - BUILDING, ns);
    }
}

/* Whether this moment is part of the rest, because no thread is building or is in a kernel. */
static int is_rest(void)
{
    int calls = open_calls;
    for (int i = 0; i < MAX_ACTIVE_THREADS; i++) {
        ActiveThread seen = active_threads[i];
        if (seen.activity >= CALLING)
            return 0;
        if (seen.activity == ASIDE && seen.is_within_call)
            calls--;
    }
    return calls <= 0;
}

/* Samples the lead thread, unless that sleeps while another Python thread works. */
static void sample_rest(int64_t ns)
{
    int state = RUNNING;
    if (is_collecting_garbage())
        state = COLLECTING;
    else if (open_launches > 0)
        state = LAUNCHING;
    /* Asking about every thread takes so long that a short wait would be over, and count toward what follows it. */
    samples_copy_stack(sampler.lead);
    if (is_running(sampler.lead)) {
        samples_add_copy(state, ns);
        return;
    }
    const PyThreadState *worker = find_running_thread(sampler.lead);
    if (worker)
        samples_add(worker, state, ns);
    else
        samples_add_copy(ASLEEP, ns);
}

static void look(int64_t ns)
{
    if (sampler.wants_stages)
        sample_building_threads(ns);
    if (sampler.lead && is_rest())
        sample_rest(ns);
}

/* ---- The thread ---- */

static int64_t own_processor_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* The time until the next look. It varies at random, or it could keep step with a loop of the program's. */
static int64_t next_pause(void)
{
    int64_t age = sampler.last_look - sampler.first_start;
    int64_t interval = Py_MIN(Py_MAX(age / AGE_PER_INTERVAL, FIRST_INTERVAL), LAST_INTERVAL);
    interval = Py_MIN(Py_MAX(interval, sampler.usual_work * PAUSE_PER_WORK), LONGEST_SAMPLE / 2);
    return interval * (750 + rand_r(&sampler.seed) % 500) / 1000;
}

/* Returns at the deadline, or at once when the sampler should stop, and says whether to go on. */
static int sleep_until(int64_t deadline)
{
    struct timespec time = {deadline / 1000000000, deadline % 1000000000};
    pthread_mutex_lock(&sampler.lock);
    int status = 0;
    while (status == 0 && !sampler.should_stop)
        status = pthread_cond_timedwait(&sampler.stop_requested, &sampler.lock, &time);
    int goes_on = !sampler.should_stop;
    pthread_mutex_unlock(&sampler.lock);
    return goes_on;
}

static void *run(void *Py_UNUSED(argument))
{
    sampler.id = (pid_t)syscall(SYS_gettid);
    leave_the_programs_descriptors();
    int64_t worked = own_processor_time();
    while (sleep_until(sampler.next_look)) {
        int64_t time = monotonic();
        look(Py_MIN(time - sampler.last_look, LONGEST_SAMPLE));
        int64_t work = own_processor_time() - worked;
        worked += work;
        sampler.usual_work += (work - sampler.usual_work) / 32; /* slowly, so that costly stacks are not passed over */
        sampler.last_look = time;
        sampler.next_look = time + next_pause();
    }
    return NULL;
}

/* Gives the time without a thread to the caller, which has forked, and goes on where the thread had stopped. */
static void account_for_fork(void)
{
    int64_t gap = monotonic() - sampler.stopped_at;
    if (sampler.lead && is_rest())
        samples_add(PyThreadState_Get(), FORKING, gap);
    sampler.last_look += gap;
    sampler.next_look += gap;
}

static int start_thread(void)
{
    pthread_condattr_t on_monotonic_clock;
    pthread_condattr_init(&on_monotonic_clock);
    pthread_condattr_setclock(&on_monotonic_clock, CLOCK_MONOTONIC);
    pthread_cond_init(&sampler.stop_requested, &on_monotonic_clock);
    pthread_mutex_init(&sampler.lock, NULL);
    sampler.should_stop = 0;

    /* The thread inherits the mask, so signals keep going to the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&sampler.thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* Ends the thread, and returns the kernel's id for it, or 0 if there was none. */
static pid_t stop_thread(void)
{
    if (!sampler.exists)
        return 0;
    pthread_mutex_lock(&sampler.lock);
    sampler.should_stop = 1;
    sampler.stopped_at = monotonic();
    pthread_cond_signal(&sampler.stop_requested);
    pthread_mutex_unlock(&sampler.lock);
    pthread_join(sampler.thread, NULL);
    sampler.exists = 0;
    return sampler.id;
}

/* Runs after every fork, also one that a C library makes behind Python's back. */
static void in_child(void)
{
    sampler.exists = 0;
    samples_after_fork();
}

/* ---- For Python ---- */

static void stop_at_exit(void)
{
    stop_thread(); /* before the interpreter's state is freed, also if no exit handler of ours has run */
}

static PyObject *py_start_sampling(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *lead, *import_code;
    int wants_stages, has_forked;
    if (!PyArg_ParseTuple(args, "OpOp", &lead, &wants_stages, &import_code, &has_forked))
        return NULL;
    stop_thread();
    memory_start();
    int probe;
    if (!read_memory(&wants_stages, &probe, sizeof probe))
        return PyErr_SetFromErrno(PyExc_OSError);
    sampler.lead = lead == Py_None ? NULL : PyLong_AsVoidPtr(lead);
    if (PyErr_Occurred())
        return NULL;
    sampler.wants_stages = wants_stages;
    frames_start(import_code);
    if (!sampler.first_start) {
        sampler.first_start = monotonic();
        sampler.seed = (unsigned)sampler.first_start;
        pthread_atfork(NULL, NULL, in_child);
        Py_AtExit(stop_at_exit);
    }
    if (has_forked) {
        account_for_fork();
    } else {
        sampler.last_look = monotonic();
        sampler.next_look = sampler.last_look + next_pause();
    }
    errno = start_thread();
    if (errno)
        return PyErr_SetFromErrno(PyExc_OSError);
    sampler.exists = 1;
    Py_RETURN_NONE;
}

static PyObject *py_stop_sampling(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyLong_FromLong(stop_thread());
}

static PyObject *py_thread_address(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyLong_FromVoidPtr(PyThreadState_Get());
}

PyMethodDef sampler_functions[] = {
    {"start_sampling", py_start_sampling, METH_VARARGS, NULL},
    {"stop_sampling", py_stop_sampling, METH_NOARGS, NULL},
    {"take_samples", py_take_samples, METH_NOARGS, NULL},
    {"thread_address", py_thread_address, METH_NOARGS, NULL},
    {0},
};
#endif
