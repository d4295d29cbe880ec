/* Holds samples from when the sampler takes them until Python asks for them. */
#include "sampler.h"

#ifdef HAS_SAMPLER
#include <pthread.h>

#define MAX_HELD_FRAMES (1 << 20) /* further samples are dropped */
#define MAX_CODES 20000           /* for programs that generate code without end */

typedef struct Sample {
    struct Sample *earlier;
    int64_t ns, count;
    int state, depth;
    SampledFrame frames[];
} Sample;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the five below */
static Sample *latest;
static long held_frames;
static Codes *codes;
static Stack copy; /* its frames point into `codes` */
static int has_copy;

static void free_imported(SampledFrame *frames, int depth)
{
    for (int i = 0; i < depth; i++)
        free(frames[i].imported);
}

/* Whether the thread is where it was, as during a long call that lets no Python run. */
static int repeats_latest(const Stack *stack, int state)
{
    if (!latest || latest->state != state || latest->depth != stack->depth)
        return 0;
    return memcmp(latest->frames, stack->frames, stack->depth * sizeof(SampledFrame)) == 0;
}

static void hold(Stack *stack, int state, int64_t ns)
{
    if (repeats_latest(stack, state)) {
        latest->ns += ns;
        latest->count++;
        return;
    }
    size_t size = stack->depth * sizeof(SampledFrame);
    Sample *sample = held_frames < MAX_HELD_FRAMES ? malloc(sizeof *sample + size) : NULL;
    if (!sample) {
        free_imported(stack->frames, stack->depth);
        return;
    }
    *sample = (Sample){latest, ns, 1, state, stack->depth};
    memcpy(sample->frames, stack->frames, size);
    latest = sample;
    held_frames += stack->depth;
}

void samples_copy_stack(const PyThreadState *thread)
{
    pthread_mutex_lock(&lock);
    if (has_copy)
        free_imported(copy.frames, copy.depth);
    if (!codes)
        codes = calloc(1, sizeof *codes);
    has_copy = codes && read_stack(thread, codes, &copy) && copy.depth > 0;
    pthread_mutex_unlock(&lock);
}

void samples_add_copy(int state, int64_t ns)
{
    pthread_mutex_lock(&lock);
    if (has_copy)
        hold(&copy, state, ns);
    has_copy = 0;
    pthread_mutex_unlock(&lock);
}

void samples_add(const PyThreadState *thread, int state, int64_t ns)
{
    samples_copy_stack(thread);
    samples_add_copy(state, ns);
}

void samples_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    latest = NULL;
    held_frames = 0;
    has_copy = 0;
    codes = NULL; /* which the parent's sampler may have been adding to */
}

/* ---- Under the GIL ---- */

/* Puts a frame into the three sequences of a sample. */
static int add_frame(const SampledFrame *frame, int position, PyObject *stack, PyObject *instructions, PyObject *imports)
{
    PyObject *code = code_as_tuple(frame->code), *instruction = PyLong_FromSsize_t(frame->instruction);
    PyTuple_SET_ITEM(stack, position, Py_XNewRef(code));
    PyTuple_SET_ITEM(instructions, position, instruction);
    if (!code || !instruction)
        return -1;
    if (!frame->imported || !frame->imported->kind)
        return 0;
    PyObject *name = text_as_object(frame->imported);
    int status = name ? PyList_Append(imports, name) : -1;
    Py_XDECREF(name);
    return status;
}

/* Appends the tuple that recorder/sampling/stacks.py describes. */
static int append_sample(PyObject *list, const Sample *sample)
{
    PyObject *stack = PyTuple_New(sample->depth), *instructions = PyTuple_New(sample->depth), *imports = PyList_New(0);
    PyObject *tuple = Py_BuildValue("LLiNNN", (long long)sample->ns, (long long)sample->count, sample->state, stack,
                                    instructions, imports);
    int status = tuple ? 0 : -1;
    for (int i = 0; status == 0 && i < sample->depth; i++)
        status = add_frame(&sample->frames[i], i, stack, instructions, imports);
    if (status == 0)
        status = PyList_Append(list, tuple);
    Py_XDECREF(tuple);
    return status;
}

/* Turns samples into a list, and frees them. */
static PyObject *as_list(Sample *sample)
{
    PyObject *list = PyList_New(0);
    while (sample) {
        if (list && append_sample(list, sample) < 0)
            Py_CLEAR(list);
        Sample *done = sample;
        sample = sample->earlier;
        free_imported(done->frames, done->depth);
        free(done);
    }
    return list;
}

PyObject *py_take_samples(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    pthread_mutex_lock(&lock);
    Sample *taken = latest;
    latest = NULL;
    held_frames = 0;
    Codes *retired = NULL;
    if (codes && codes->count > MAX_CODES && !has_copy) {
        retired = codes;
        codes = NULL;
    }
    pthread_mutex_unlock(&lock);

    int was_collecting = PyGC_Disable(); /* a finalizer could come back here, and retire the codes in use */
    PyObject *list = as_list(taken);
    if (was_collecting)
        PyGC_Enable();
    if (retired)
        codes_free(retired);
    return list;
}
#endif
