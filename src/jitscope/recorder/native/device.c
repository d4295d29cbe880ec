/* Keeps the events of OpenCL launches, and reads their device times once they have finished. */
#include "timer.h"

#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

/* Small, so that events are read and freed while they are still in the processor's cache. */
#define BATCH 64
#define RECENT 61

enum { CL_START = 0x1282, CL_END = 0x1283 }; /* CL_PROFILING_COMMAND_... */

/* clGetEventProfilingInfo, which costs a tenth of what asking through PyOpenCL does. */
typedef int32_t (*GetProfilingInfo)(void *event, uint32_t what, size_t size, void *value, size_t *size_given);

typedef struct {
    Tally *tally;
    PyObject *event, *size, *note;
} Entry;

typedef struct {
    Entry *entries;
    Py_ssize_t count, room;
} Queue;

/* A kernel's last ordinary launch. Most repeat it, and are then counted without a call into Python's library, whose
   code has left the processor's cache by the next launch. */
typedef struct {
    void *timer, *kernel, *dict; /* only compared. A capsule in the kernel's __dict__ clears them as it dies. */
    PyObject *tally, *names, *size;
    PyObject *shape[3]; /* global size, local size and offset */
} Recent;

static Recent recents[RECENT];

typedef struct {
    PyObject_HEAD
    GetProfilingInfo get_times;
    PyObject *owner;   /* answers tag, classify, noted, wake and collect */
    PyObject *collect; /* the owner's method */
    Queue pending;
    Py_ssize_t limit;
    int awake;
    long long last_end;
} DeviceTimer;

static PyObject *s_jitscope, *s_alive, *s_get_info, *s_get_profiling_info, *s_int_ptr, *cl_status, *cl_start, *cl_end;

static int discard(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static inline int append(Queue *queue, Entry entry)
{
    if (queue->count == queue->room) {
        Py_ssize_t room = queue->room * 2 + BATCH;
        Entry *entries = PyMem_Realloc(queue->entries, room * sizeof(Entry));
        if (!entries)
            return -1;
        queue->entries = entries;
        queue->room = room;
    }
    queue->entries[queue->count++] = entry;
    return 0;
}

static void release(Entry entry)
{
    Py_DECREF(entry.tally);
    Py_DECREF(entry.event);
    Py_DECREF(entry.size);
    Py_DECREF(entry.note);
}

static inline int push(DeviceTimer *self, PyObject *tally, PyObject *event, PyObject *size, PyObject *note)
{
    if (!Py_IS_TYPE(tally, &TallyType)) {
        PyErr_SetString(PyExc_TypeError, "expected a Tally");
        return -1;
    }
    Entry entry = {(Tally *)Py_NewRef(tally), Py_NewRef(event), Py_NewRef(size), Py_NewRef(note)};
    if (append(&self->pending, entry) < 0) {
        release(entry);
        return discard(PyErr_NoMemory());
    }
    if (!self->awake) {
        self->awake = 1;
        return discard(PyObject_CallMethod(self->owner, "wake", NULL));
    }
    return self->pending.count < self->limit ? 0 : discard(PyObject_CallNoArgs(self->collect));
}

/* A variable of the calling frame: a new reference, or NULL. */
static PyObject *read_variable(PyObject *name)
{
#if PY_VERSION_HEX >= 0x030C0000
    PyFrameObject *frame = PyEval_GetFrame();
    return frame ? PyFrame_GetVar(frame, name) : NULL;
#else
    /* Python 3.11's only public way copies every local into a new dict, which costs a tenth of a Loopy launch. */
    _PyInterpreterFrame *frame = PyThreadState_Get()->cframe->current_frame;
    PyObject *names = frame ? frame->f_code->co_localsplusnames : NULL;
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *candidate = PyTuple_GET_ITEM(names, i);
        if (candidate == name) /* both are interned */
            return Py_XNewRef(frame->localsplus[i]);
    }
    return NULL;
#endif
}

/* -1 for anything but a plain integer from 0 to 2^30. */
static inline Py_ssize_t small(PyObject *value)
{
    if (!value || !PyLong_CheckExact(value))
        return -1;
#if PY_VERSION_HEX >= 0x030C0000
    PyLongObject *number = (PyLongObject *)value;
    return PyUnstable_Long_IsCompact(number) ? Py_MAX(PyUnstable_Long_CompactValue(number), -1) : -1;
#else
    return Py_SIZE(value) == 1 ? (Py_ssize_t)((PyLongObject *)value)->ob_digit[0] : Py_SIZE(value) ? -1 : 0;
#endif
}

/* Whether both are None, or equal tuples of small integers. */
static inline int is_same(PyObject *one, PyObject *other)
{
    if (!PyTuple_CheckExact(one) || !PyTuple_CheckExact(other))
        return one == Py_None && other == Py_None;
    int same = PyTuple_GET_SIZE(one) == PyTuple_GET_SIZE(other);
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(one); i++) {
        Py_ssize_t number = small(PyTuple_GET_ITEM(one, i));
        same = number >= 0 && number == small(PyTuple_GET_ITEM(other, i));
    }
    return same;
}

static inline int is_size(PyObject *names, PyObject *size)
{
    if (!PyTuple_Check(names) || size == Py_None)
        return !PyTuple_Check(names);
    int same = 1;
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *value = read_variable(PyTuple_GET_ITEM(names, i));
        same = small(value) >= 0 && small(value) == small(PyTuple_GET_ITEM(size, i));
        if (!value)
            PyErr_Clear();
        Py_XDECREF(value);
    }
    return same;
}

/* The named integer variables of the calling frame, or None if one is missing or no integer. */
static PyObject *read_size(PyObject *names)
{
    if (!PyTuple_Check(names))
        return Py_NewRef(Py_None);
    PyObject *size = PyTuple_New(PyTuple_GET_SIZE(names));
    for (Py_ssize_t i = 0; size && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *value = read_variable(PyTuple_GET_ITEM(names, i));
        PyObject *number = value ? PyNumber_Index(value) : NULL;
        Py_XDECREF(value);
        if (number)
            PyTuple_SET_ITEM(size, i, number);
        else
            Py_CLEAR(size);
    }
    if (size)
        return size;
    PyErr_Clear();
    return Py_NewRef(Py_None);
}

static int is_tag(DeviceTimer *self, PyObject *tag)
{
    return tag && PyTuple_Check(tag) && PyTuple_GET_SIZE(tag) >= 4 && PyTuple_GET_ITEM(tag, 0) == (PyObject *)self;
}

static PyObject *tuple_of(PyObject *const *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

/* Calls the owner's method with `tag`, if there is one, and then the launch's args and kwargs. */
static PyObject *ask_owner(DeviceTimer *self, const char *method, PyObject *tag, Arguments call)
{
    PyObject *args = tuple_of(call.args, call.count), *kwargs = PyDict_New(), *answer = NULL;
    for (Py_ssize_t i = 0; kwargs && call.keywords && i < PyTuple_GET_SIZE(call.keywords); i++)
        if (PyDict_SetItem(kwargs, PyTuple_GET_ITEM(call.keywords, i), call.args[call.count + i]) < 0)
            Py_CLEAR(kwargs);
    if (args && kwargs)
        answer = tag ? PyObject_CallMethod(self->owner, method, "OOO", tag, args, kwargs)
                     : PyObject_CallMethod(self->owner, method, "OO", args, kwargs);
    Py_XDECREF(args);
    Py_XDECREF(kwargs);
    return answer;
}

static PyObject *find_tag(DeviceTimer *self, Arguments call)
{
    PyObject *tag = call.count > 1 ? PyObject_GetAttr(call.args[1], s_jitscope) : NULL;
    if (is_tag(self, tag))
        return tag;
    Py_XDECREF(tag);
    PyErr_Clear();
    tag = ask_owner(self, "tag", NULL, call);
    if (tag && !is_tag(self, tag)) {
        Py_CLEAR(tag);
        PyErr_SetString(PyExc_TypeError, "expected a tag");
    }
    return tag;
}

static PyObject *find_note(DeviceTimer *self, PyObject *tag, Arguments call)
{
    if (!call.keywords && call.count > 2) {
        PyObject *shape = tuple_of(call.args + 2, Py_MIN(call.count - 2, 3));
        PyObject *note = shape ? Py_XNewRef(PyDict_GetItemWithError(PyTuple_GET_ITEM(tag, 2), shape)) : NULL;
        Py_XDECREF(shape);
        if (note || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_TypeError))) /* a list has no hash */
            return note;
        PyErr_Clear();
    }
    return ask_owner(self, "classify", tag, call);
}

static void replace(Recent *recent, Recent fresh)
{
    Recent old = *recent;
    *recent = fresh;
    PyObject *held[] = {old.tally, old.names, old.size, old.shape[0], old.shape[1], old.shape[2]};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++)
        Py_XDECREF(held[i]);
}

/* The kernel's __dict__, borrowed. NULL if it has none, or if the launch is not given wholly by position. */
static inline PyObject *dict_of(Arguments call)
{
    Py_ssize_t offset = call.count > 4 && !call.keywords ? Py_TYPE(call.args[1])->tp_dictoffset : 0;
    return offset > 0 ? *(PyObject **)((char *)call.args[1] + offset) : NULL;
}

static inline Recent *place_of(void *dict)
{
    return &recents[(uintptr_t)dict / 16 % RECENT];
}

static inline int has_shape(Arguments call, PyObject *const *shape)
{
    return is_same(call.args[2], shape[0]) && is_same(call.args[3], shape[1]) && is_same(call.args[4], shape[2]);
}

static void kernel_died(PyObject *capsule)
{
    void *dict = PyCapsule_GetPointer(capsule, NULL);
    if (place_of(dict)->dict == dict)
        replace(place_of(dict), (Recent){NULL});
}

/* Only for a kernel that carries its tag: that of another depends on the queue. */
static int remember(DeviceTimer *self, PyObject *tag, PyObject *size, Arguments call)
{
    PyObject *dict = dict_of(call), *const *shape = call.args + 2;
    if (!dict || PyDict_GetItem(dict, s_jitscope) != tag || !has_shape(call, shape))
        return 0;
    PyObject *capsule = Py_XNewRef(PyDict_GetItem(dict, s_alive));
    if (!capsule || !PyCapsule_IsValid(capsule, NULL) || PyCapsule_GetPointer(capsule, NULL) != dict)
        Py_XSETREF(capsule, PyCapsule_New(dict, NULL, kernel_died));
    int status = capsule ? PyDict_SetItem(dict, s_alive, capsule) : -1;
    Py_XDECREF(capsule);
    if (status == 0)
        replace(place_of(dict), (Recent){self, call.args[1], dict, Py_NewRef(PyTuple_GET_ITEM(tag, 1)),
                                         Py_NewRef(PyTuple_GET_ITEM(tag, 3)), Py_NewRef(size),
                                         {Py_NewRef(shape[0]), Py_NewRef(shape[1]), Py_NewRef(shape[2])}});
    return status;
}

static __attribute__((noinline)) int launched_anew(DeviceTimer *self, PyObject *event, Arguments call)
{
    PyObject *tag = find_tag(self, call);
    PyObject *note = tag ? find_note(self, tag, call) : NULL;
    int status = note ? 0 : -1;
    if (note && note != Py_False) {
        PyObject *size = read_size(PyTuple_GET_ITEM(tag, 3));
        status = note == Py_None ? remember(self, tag, size, call) : 0;
        status = status < 0 ? -1 : push(self, PyTuple_GET_ITEM(tag, 1), event, size, note);
        Py_DECREF(size);
    }
    Py_XDECREF(note);
    Py_XDECREF(tag);
    return status;
}

int device_launched(PyObject *timer, PyObject *event, Arguments call)
{
    PyObject *dict = dict_of(call);
    Recent *last = place_of(dict);
    if (dict && last->dict == dict && last->kernel == call.args[1] && last->timer == timer
        && has_shape(call, last->shape) && is_size(last->names, last->size))
        return push((DeviceTimer *)timer, last->tally, event, last->size, Py_None);
    return launched_anew((DeviceTimer *)timer, event, call);
}

/* The collector cannot see these references, so they are let go at each poll. */
static void forget_recents(void)
{
    for (int i = 0; i < RECENT; i++)
        replace(&recents[i], (Recent){NULL});
}

static PyObject *DeviceTimer_push(DeviceTimer *self, PyObject *args)
{
    PyObject *tally, *event, *size;
    if (!PyArg_ParseTuple(args, "OOO", &tally, &event, &size) || push(self, tally, event, size, Py_None) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* -1 where OpenCL has no answer. */
static long long ask(PyObject *event, PyObject *method, PyObject *what)
{
    PyObject *answer = PyObject_CallMethodOneArg(event, method, what);
    long long value = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    if (value == -1)
        PyErr_Clear();
    return value;
}

/* Sets both to -1 unless the command has finished, on a queue with profiling. */
static void read_times(DeviceTimer *self, PyObject *event, long long *start, long long *end)
{
    PyObject *address = self->get_times ? PyObject_GetAttr(event, s_int_ptr) : NULL;
    void *handle = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    if (!handle) {
        PyErr_Clear();
        *end = ask(event, s_get_profiling_info, cl_end);
        *start = *end >= 0 ? ask(event, s_get_profiling_info, cl_start) : -1;
    } else if (self->get_times(handle, CL_END, sizeof *end, end, NULL)
               || self->get_times(handle, CL_START, sizeof *start, start, NULL)) {
        *start = *end = -1;
    }
}

/* 1 if the entry is dealt with, 0 if its command has yet to finish, -1 on error. */
static int settle(DeviceTimer *self, Entry entry, int give_up, int *hopeful)
{
    PyObject *event = entry.event, *note = entry.note;
    long long start = -1, end = -1;
    if (*hopeful)
        read_times(self, event, &start, &end);
    if (end < 0) {
        *hopeful = 0;
        long long status = ask(event, s_get_info, cl_status);
        if (status > 0 && !give_up)
            return 0;
        if (status == 0)
            read_times(self, event, &start, &end);
    }
    if (tally_add_size(entry.tally, entry.size) < 0 || tally_add(entry.tally, start < 0 ? -1 : end - start) < 0)
        return -1;
    if (start < 0)
        return 1;
    long long previous_end = self->last_end;
    if (end > previous_end)
        self->last_end = end;
    if (note != Py_None && discard(PyObject_CallMethod(self->owner, "noted", "OOL", note, event, previous_end)) < 0)
        return -1;
    return 1;
}

static PyObject *DeviceTimer_drain(DeviceTimer *self, PyObject *give_up)
{
    Queue taken = self->pending; /* other threads may launch meanwhile */
    self->pending = (Queue){NULL, 0, 0};
    Raised raised = {NULL, NULL, NULL};
    /* Asking an unfinished event for its times can raise, which is slow, and asking each for its status is too.
       Commands mostly finish in order, so hope for those before the last finished one, until one disappoints. */
    Py_ssize_t finished = taken.count, left = 0;
    while (finished && ask(taken.entries[finished - 1].event, s_get_info, cl_status) > 0)
        finished--;
    int hopeful = 1;
    for (Py_ssize_t i = 0; i < taken.count; i++) {
        int skip = raised.type || (i >= finished && give_up != Py_True);
        int settled = skip ? 0 : settle(self, taken.entries[i], give_up == Py_True, &hopeful);
        if (settled < 0)
            raised = raised_take();
        if (settled)
            release(taken.entries[i]);
        else
            taken.entries[left++] = taken.entries[i];
    }
    Queue newer = self->pending;
    self->pending = (Queue){taken.entries, left, taken.room};
    for (Py_ssize_t i = 0; i < newer.count; i++)
        if (append(&self->pending, newer.entries[i]) < 0)
            release(newer.entries[i]);
    PyMem_Free(newer.entries);
    self->limit = self->pending.count * 2 + BATCH; /* so a long backlog is not scanned over and over */
    return outcome(0, raised.type ? NULL : PyLong_FromSsize_t(self->pending.count), raised);
}

static PyObject *DeviceTimer_poll(DeviceTimer *self, PyObject *Py_UNUSED(ignored))
{
    self->awake = 0;
    forget_recents();
    return DeviceTimer_drain(self, Py_False);
}

static PyObject *DeviceTimer_pending(DeviceTimer *self, PyObject *Py_UNUSED(ignored))
{
    PyObject *found = PyList_New(0);
    for (Py_ssize_t i = 0; found && i < self->pending.count; i++) {
        Entry entry = self->pending.entries[i];
        PyObject *pair = Py_BuildValue("NN", Py_NewRef(entry.event), Py_NewRef(entry.note));
        if (!pair || PyList_Append(found, pair) < 0)
            Py_CLEAR(found);
        Py_XDECREF(pair);
    }
    return found;
}

static PyObject *DeviceTimer_abandon(DeviceTimer *self, PyObject *Py_UNUSED(ignored))
{
    self->pending.count = self->awake = 0;
    Py_RETURN_NONE;
}

static PyObject *DeviceTimer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    PyObject *owner;
    unsigned long long get_times = 0;
    if (!PyArg_ParseTuple(args, "O|K", &owner, &get_times))
        return NULL;
    if (!cl_end
        && !((s_jitscope = PyUnicode_InternFromString("_jitscope"))
             && (s_alive = PyUnicode_InternFromString("_jitscope_alive"))
             && (s_int_ptr = PyUnicode_InternFromString("int_ptr"))
             && (s_get_info = PyUnicode_InternFromString("get_info"))
             && (s_get_profiling_info = PyUnicode_InternFromString("get_profiling_info"))
             && (cl_status = PyLong_FromLong(0x11D3)) /* CL_EVENT_COMMAND_EXECUTION_STATUS */
             && (cl_start = PyLong_FromLong(CL_START))
             && (cl_end = PyLong_FromLong(CL_END))))
        return NULL;
    DeviceTimer *self = (DeviceTimer *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->owner = Py_NewRef(owner);
    self->limit = BATCH;
    self->get_times = (GetProfilingInfo)(uintptr_t)get_times;
    if (!(self->collect = PyObject_GetAttrString(owner, "collect")))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int DeviceTimer_traverse(DeviceTimer *self, visitproc visit, void *arg)
{
    Py_VISIT(self->owner);
    Py_VISIT(self->collect);
    return 0;
}

static void DeviceTimer_dealloc(DeviceTimer *self)
{
    PyObject_GC_UnTrack(self);
    forget_recents();
    Py_XDECREF(self->owner);
    Py_XDECREF(self->collect);
    for (Py_ssize_t i = 0; i < self->pending.count; i++)
        release(self->pending.entries[i]);
    PyMem_Free(self->pending.entries);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"push", (PyCFunction)DeviceTimer_push, METH_VARARGS, NULL},
    {"drain", (PyCFunction)DeviceTimer_drain, METH_O, NULL},
    {"poll", (PyCFunction)DeviceTimer_poll, METH_NOARGS, NULL},
    {"pending", (PyCFunction)DeviceTimer_pending, METH_NOARGS, NULL},
    {"abandon", (PyCFunction)DeviceTimer_abandon, METH_NOARGS, NULL},
    {NULL},
};

PyTypeObject DeviceTimerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "jitscope.recorder._ctimer.DeviceTimer",
    .tp_basicsize = sizeof(DeviceTimer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = DeviceTimer_new,
    .tp_traverse = (traverseproc)DeviceTimer_traverse,
    .tp_dealloc = (destructor)DeviceTimer_dealloc,
    .tp_methods = methods,
};
