/* Finds a launch's tag and note, and asks the timer's owner for those that are not known yet. */
#include "device.h"

PyObject *tag_attribute;

int tags_init(void)
{
    tag_attribute = PyUnicode_InternFromString("_jitscope");
    return tag_attribute ? 0 : -1;
}

static int is_tag_of(DeviceTimer *self, PyObject *tag)
{
    if (!PyTuple_Check(tag) || PyTuple_GET_SIZE(tag) < TAG_LENGTH)
        return 0;
    return PyTuple_GET_ITEM(tag, TAG_TIMER) == (PyObject *)self;
}

static PyObject *tuple_of(PyObject *const *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    if (!tuple)
        return NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

static PyObject *kwargs_of(Arguments call)
{
    PyObject *kwargs = PyDict_New();
    if (!kwargs || !call.keywords)
        return kwargs;
    PyObject *const *values = call.args + call.count;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(call.keywords); i++) {
        if (PyDict_SetItem(kwargs, PyTuple_GET_ITEM(call.keywords, i), values[i]) < 0) {
            Py_DECREF(kwargs);
            return NULL;
        }
    }
    return kwargs;
}

/* Calls the owner's method with `tag`, unless that is NULL, and then the launch's args and kwargs. */
static PyObject *ask_owner(DeviceTimer *self, const char *method, PyObject *tag, Arguments call)
{
    PyObject *args = tuple_of(call.args, call.count);
    if (!args)
        return NULL;
    PyObject *kwargs = kwargs_of(call);
    if (!kwargs) {
        Py_DECREF(args);
        return NULL;
    }
    PyObject *answer;
    if (tag)
        answer = PyObject_CallMethod(self->owner, method, "OOO", tag, args, kwargs);
    else
        answer = PyObject_CallMethod(self->owner, method, "OO", args, kwargs);
    Py_DECREF(args);
    Py_DECREF(kwargs);
    return answer;
}

PyObject *find_tag(DeviceTimer *self, Arguments call)
{
    if (call.count > ARGUMENT_KERNEL) {
        PyObject *carried = PyObject_GetAttr(call.args[ARGUMENT_KERNEL], tag_attribute);
        if (carried && is_tag_of(self, carried))
            return carried;
        Py_XDECREF(carried);
        PyErr_Clear();
    }
    PyObject *tag = ask_owner(self, "tag", NULL, call);
    if (tag && !is_tag_of(self, tag)) {
        Py_DECREF(tag);
        PyErr_SetString(PyExc_TypeError, "expected a tag");
        return NULL;
    }
    return tag;
}

/* The note that the tag has for the launch's shape: a new reference, or NULL with or without an exception. */
static PyObject *known_note(PyObject *tag, Arguments call)
{
    int shape_is_positional = !call.keywords && call.count > ARGUMENT_SHAPE;
    if (!shape_is_positional)
        return NULL;
    PyObject *shape = tuple_of(call.args + ARGUMENT_SHAPE, Py_MIN(call.count - ARGUMENT_SHAPE, SHAPE_LENGTH));
    if (!shape)
        return NULL;
    PyObject *note = Py_XNewRef(PyDict_GetItemWithError(PyTuple_GET_ITEM(tag, TAG_NOTES), shape));
    Py_DECREF(shape);
    return note;
}

PyObject *find_note(DeviceTimer *self, PyObject *tag, Arguments call)
{
    PyObject *note = known_note(tag, call);
    if (note)
        return note;
    if (PyErr_Occurred()) {
        if (!PyErr_ExceptionMatches(PyExc_TypeError))
            return NULL;
        PyErr_Clear(); /* a size was given as a list, which has no hash */
    }
    return ask_owner(self, "classify", tag, call);
}
