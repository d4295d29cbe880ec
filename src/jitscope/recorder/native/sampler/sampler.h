/* The sampler of Python stacks: a thread that looks at the program's threads and never takes the GIL.

   A sampler that needs the GIL mostly gets it where the program lets go of it, and so blames the wrong code. A signal
   would interrupt the program's system calls. This one copies the interpreter's frames while they change. Every read
   goes through the kernel, so a stale pointer gives an error or a sample that fails its checks, and never a crash. */
#ifndef JITSCOPE_SAMPLER_H
#define JITSCOPE_SAMPLER_H

#include "../activity.h"

#include <stddef.h>

/* It depends on the layout of the interpreter's frames, so it is left out for versions that it does not know. */
#if defined(__linux__) && !defined(Py_GIL_DISABLED) && PY_VERSION_HEX < 0x030F0000
#define HAS_SAMPLER

#define MAX_DEPTH 1024 /* the outer frames of a deeper stack are left out */

/* ---- memory.c: safe reads of this process's memory. Each returns whether it could read everything. ---- */

INTERNAL void memory_start(void);
INTERNAL int read_memory(const void *address, void *copy, size_t size);

/* Reads `count` pieces of one size into an array. */
INTERNAL int read_each(void *const *addresses, int count, void *copies, size_t size);

/* Reads from a copy of the whole page, since frames lie side by side. `forget_pages` drops those copies. */
INTERNAL int read_through_page(const void *address, void *copy, size_t size);
INTERNAL void forget_pages(void);

/* A copy of a str or a bytes object. */
typedef struct {
    int kind; /* the bytes to a character, or 0 for a bytes object */
    Py_ssize_t length;
    char data[];
} Text;

/* Returns a copy to be freed, or NULL if there is no such object at the address. */
INTERNAL Text *read_text(const PyObject *address);

/* ---- codes.c: what has been copied from the code objects that were seen ---- */

/* The fields that tell a code object from an earlier one at the same address. */
typedef struct {
    const PyObject *address, *name, *file, *positions;
    Py_ssize_t first_line;
} CodeIdentity;

typedef struct Code {
    CodeIdentity identity;
    Text *name, *file, *positions;
    PyObject *as_tuple; /* made when Python first asks; guarded by the GIL */
    struct Code *next;  /* in its bucket */
} Code;

#define CODE_BUCKETS 4096

typedef struct {
    Code *buckets[CODE_BUCKETS];
    int count;
} Codes;

/* Finds or adds the code object whose fixed part was copied from `address`. NULL if the copy is no code object. */
INTERNAL Code *codes_find(Codes *codes, const PyObject *address, const PyCodeObject *copy);

/* These need the GIL. The tuple is a borrowed reference. */
INTERNAL PyObject *code_as_tuple(Code *code);
INTERNAL PyObject *text_as_object(const Text *text);
INTERNAL void codes_free(Codes *codes);

/* ---- frames.c: all that depends on the interpreter's internals ---- */

typedef struct {
    Code *code;
    Py_ssize_t instruction; /* counted in code units; out of range if the frame was changing */
    Text *imported;         /* the module's name, if this is a frame of the import function */
} SampledFrame;

typedef struct {
    int depth;
    SampledFrame frames[MAX_DEPTH]; /* innermost first */
} Stack;

/* Needs the GIL. `import_code` is that of the function whose first argument names the module being imported. */
INTERNAL void frames_start(const PyObject *import_code);
INTERNAL int read_stack(const PyThreadState *thread, Codes *codes, Stack *stack);
INTERNAL int is_collecting_garbage(void);
INTERNAL PyThreadState *first_thread(void);

/* ---- threads.c ---- */

/* Gives the calling thread a table of file descriptors of its own, where the kernel can. */
INTERNAL void leave_the_programs_descriptors(void);

/* Whether the thread is on a processor or queued for one, as opposed to asleep. */
INTERNAL int is_running(const PyThreadState *thread);

/* Any Python thread that is running, other than one that was just seen asleep, or NULL. */
INTERNAL PyThreadState *find_running_thread(const PyThreadState *asleep);

/* ---- samples.c: the samples that Python has yet to take ---- */

/* The same numbers as in recorder/activities.py. */
enum { RUNNING, ASLEEP, COLLECTING, LAUNCHING, FORKING, IN_STAGE };

INTERNAL void samples_add(const PyThreadState *thread, int state, int64_t ns);

/* The two halves of `samples_add`, for when the state is not known yet. A new copy replaces one that was not added. */
INTERNAL void samples_copy_stack(const PyThreadState *thread);
INTERNAL void samples_add_copy(int state, int64_t ns);

INTERNAL PyObject *py_take_samples(PyObject *module, PyObject *ignored);
INTERNAL void samples_after_fork(void);

/* ---- sampler.c ---- */

INTERNAL extern PyMethodDef sampler_functions[];

#endif
#endif
