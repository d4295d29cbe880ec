#include "timer.h"

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "jitscope.recorder._ctimer",
    .m_size = -1,
    .m_methods = call_functions,
};

PyMODINIT_FUNC PyInit__ctimer(void)
{
    clock_start();
    PyObject *module = PyModule_Create(&definition);
    if (module
        && (PyModule_AddType(module, &TallyType) < 0 || PyModule_AddType(module, &HookType) < 0
            || PyModule_AddType(module, &DeviceTimerType) < 0))
        Py_CLEAR(module);
    return module;
}
