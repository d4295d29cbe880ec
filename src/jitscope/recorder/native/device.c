/* Keeps the events of OpenCL launches, and reads their device times once they have finished. */
#include "timer.h"

#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

/* Small, so that events are read and freed while they are still in the processor's cache. */
#define BATCH 32

enum { CL_START = 0x1282, CL_END = 0x1283 }; /* CL_PROFILING_COMMAND_... */

/* clGetEventProfilingInfo, which costs a tenth of what asking through PyOpenCL does. */
typedef int32_t (*GetProfilingInfo)(void *event, uint32_t what, size_t size, void *value, size_t *size_given);

typedef struct {
    PyObject_HEAD
    GetProfilingInfo get_times;
    PyObject *owner;   /* answers tag, classify, noted, wake and collect */
    PyObject *pending; /* of (tally, event, size, note) */
    Py_ssize_t limit;
    PyObject *collect; /* the owner's method */
    long long last_end;
} DeviceTimer;

static PyObject *s_jitscope, *s_get_info, *s_get_profiling_info, *s_int_ptr, *cl_status, *cl_start, *cl_end;

static int discard(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int push(DeviceTimer *self, PyObject *tally, PyObject *event, PyObject *size, PyObject *note)
{
    if (!Py_IS_TYPE(tally, &TallyType)) {
        PyErr_SetString(PyExc_TypeError, "expected a Tally");
        return -1;
    }
    PyObject *entry = PyTuple_Pack(4, tally, event, size, note);
    if (!entry)
        return -1;
    PyObject_GC_UnTrack(entry); /* short-lived and in no cycle: spare the collector */
    int status = PyList_Append(self->pending, entry);
    Py_DECREF(entry);
    Py_ssize_t count = PyList_GET_SIZE(self->pending);
    if (status == 0 && count == 1)
        status = discard(PyObject_CallMethod(self->owner, "wake", NULL));
    else if (status == 0 && count >= self->limit)
        status = discard(PyObject_CallNoArgs(self->collect));
    return status;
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

static PyObject *find_tag(DeviceTimer *self, PyObject *args, PyObject *kwargs)
{
    PyObject *tag = PyTuple_GET_SIZE(args) > 1 ? PyObject_GetAttr(PyTuple_GET_ITEM(args, 1), s_jitscope) : NULL;
    if (is_tag(self, tag))
        return tag;
    Py_XDECREF(tag);
    PyErr_Clear();
    tag = PyObject_CallMethod(self->owner, "tag", "OO", args, kwargs);
    if (tag && !is_tag(self, tag)) {
        Py_CLEAR(tag);
        PyErr_SetString(PyExc_TypeError, "expected a tag");
    }
    return tag;
}

static PyObject *find_note(DeviceTimer *self, PyObject *tag, PyObject *args, PyObject *kwargs)
{
    if (kwargs == Py_None) {
        PyObject *shape = PyTuple_GetSlice(args, 2, 5);
        PyObject *note = shape ? PyDict_GetItem(PyTuple_GET_ITEM(tag, 2), shape) : NULL;
        Py_XDECREF(shape);
        if (note || !shape)
            return Py_XNewRef(note);
    }
    return PyObject_CallMethod(self->owner, "classify", "OOO", tag, args, kwargs);
}

static PyObject *DeviceTimer_launched(DeviceTimer *self, PyObject *const *argv, Py_ssize_t argc)
{
    if (argc != 3 || !PyTuple_Check(argv[1]))
        return PyErr_Format(PyExc_TypeError, "expected an event, args and kwargs");
    PyObject *tag = find_tag(self, argv[1], argv[2]);
    PyObject *note = tag ? find_note(self, tag, argv[1], argv[2]) : NULL;
    int status = note ? 0 : -1;
    if (note && note != Py_False) {
        PyObject *size = read_size(PyTuple_GET_ITEM(tag, 3));
        status = push(self, PyTuple_GET_ITEM(tag, 1), argv[0], size, note);
        Py_DECREF(size);
    }
    Py_XDECREF(note);
    Py_XDECREF(tag);
    return status < 0 ? NULL : Py_NewRef(Py_None);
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
static int settle(DeviceTimer *self, PyObject *entry, int give_up, int *hopeful)
{
    Tally *tally = (Tally *)PyTuple_GET_ITEM(entry, 0);
    PyObject *event = PyTuple_GET_ITEM(entry, 1), *note = PyTuple_GET_ITEM(entry, 3);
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
    if (tally_add_size(tally, PyTuple_GET_ITEM(entry, 2)) < 0 || tally_add(tally, start < 0 ? -1 : end - start) < 0)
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
    PyObject *waiting = PyList_New(0), *fresh = PyList_New(0);
    if (!waiting || !fresh) {
        Py_XDECREF(waiting);
        Py_XDECREF(fresh);
        return NULL;
    }
    PyObject *entries = self->pending;
    self->pending = fresh;
    Raised raised = {NULL, NULL, NULL};
    /* Asking an unfinished event for its times raises, which is slow, and asking each for its status is too.
       Commands mostly finish in order, so hope for those before the last finished one, until one disappoints. */
    Py_ssize_t finished = PyList_GET_SIZE(entries);
    while (finished && ask(PyTuple_GET_ITEM(PyList_GET_ITEM(entries, finished - 1), 1), s_get_info, cl_status) > 0)
        finished--;
    int hopeful = 1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(entries); i++) {
        PyObject *entry = PyList_GET_ITEM(entries, i);
        int skip = raised.type || (i >= finished && give_up != Py_True);
        int settled = skip ? 0 : settle(self, entry, give_up == Py_True, &hopeful);
        if (settled < 0)
            raised = raised_take();
        if (settled == 0 && PyList_Append(waiting, entry) < 0)
            PyErr_Clear();
    }
    Py_DECREF(entries);
    int status = PyList_SetSlice(self->pending, 0, 0, waiting);
    Py_DECREF(waiting);
    Py_ssize_t left = PyList_GET_SIZE(self->pending);
    self->limit = left * 2 + BATCH; /* so a long backlog is not scanned over and over */
    return outcome(status, raised.type ? NULL : PyLong_FromSsize_t(left), raised);
}

static PyObject *DeviceTimer_detach(DeviceTimer *self, PyObject *Py_UNUSED(ignored))
{
    PyObject *entries = self->pending, *fresh = PyList_New(0);
    if (!fresh)
        return NULL;
    self->pending = fresh;
    return entries;
}

static PyObject *DeviceTimer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    PyObject *owner;
    unsigned long long get_times = 0;
    if (!PyArg_ParseTuple(args, "O|K", &owner, &get_times))
        return NULL;
    if (!cl_end
        && !((s_jitscope = PyUnicode_InternFromString("_jitscope"))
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
    if (!(self->pending = PyList_New(0)) || !(self->collect = PyObject_GetAttrString(owner, "collect")))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int DeviceTimer_traverse(DeviceTimer *self, visitproc visit, void *arg)
{
    Py_VISIT(self->owner);
    Py_VISIT(self->collect);
    Py_VISIT(self->pending);
    return 0;
}

static void DeviceTimer_dealloc(DeviceTimer *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->owner);
    Py_XDECREF(self->collect);
    Py_XDECREF(self->pending);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"launched", (PyCFunction)(void (*)(void))DeviceTimer_launched, METH_FASTCALL, NULL},
    {"push", (PyCFunction)DeviceTimer_push, METH_VARARGS, NULL},
    {"drain", (PyCFunction)DeviceTimer_drain, METH_O, NULL},
    {"detach", (PyCFunction)DeviceTimer_detach, METH_NOARGS, NULL},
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
