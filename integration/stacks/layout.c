/* Prints what the probe's layouts.rs must say for the CPython whose headers it is built with. */
#define Py_BUILD_CORE
#include <Python.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR == 10
#include <frameobject.h>
typedef PyFrameObject Frame;
#else
#include <internal/pycore_frame.h>
#if MINOR >= 13
#include <internal/pycore_runtime.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#endif
typedef _PyInterpreterFrame Frame;
#endif

#define SAY(name, value) printf(#name " %zu\n", (size_t)(value))
#define SOME(name, value) printf(#name " Some(%zu)\n", (size_t)(value))
#define NONE(name) puts(#name " None")
/* The offset of a field that the probe reads as so many bytes. */
#define AT(type, field, bytes) (sizeof(((type *)0)->field) == (bytes) ? offsetof(type, field) : -1)
#define STATE_BITS(field, value) (*(char *)&(PyASCIIObject){.state.field = value}.state)
#define STATED(field) AT(_PyRuntimeState, debug_offsets.field, 8)

int main(void)
{
    SAY(OBJECT_TYPE, AT(PyObject, ob_type, 8));
    SAY(OBJECT_LENGTH, AT(PyVarObject, ob_size, 8));
    SAY(OBJECT_LENGTH, AT(PyASCIIObject, length, 8));
    SAY(TYPE_BYTES, AT(PyTypeObject, tp_basicsize, 8));
    SAY(TYPE_DESTRUCTOR, AT(PyTypeObject, tp_dealloc, 8));
    SAY(BYTES_CONTENT, offsetof(PyBytesObject, ob_sval));
    SAY(TEXT_STATE, offsetof(PyASCIIObject, state));
    SAY(TEXT_WIDTH, STATE_BITS(kind, 7));
    SAY(TEXT_IS_COMPACT, STATE_BITS(compact, 1));
    SAY(TEXT_IS_ASCII, STATE_BITS(ascii, 1));
    SAY(minor, MINOR);
    SAY(code_file, AT(PyCodeObject, co_filename, 8));
    SAY(code_first_line, AT(PyCodeObject, co_firstlineno, 4));
    SAY(code_line_table, AT(PyCodeObject, co_linetable, 8));
    SAY(ascii_bytes, sizeof(PyASCIIObject));
    SAY(text_bytes, sizeof(PyCompactUnicodeObject));
    SAY(text_bytes, AT(PyUnicodeObject, data, 8));

#if MINOR == 10
    SAY(state_frame, AT(PyThreadState, frame, 8));
    NONE(c_frame_frame);
    SAY(frame_previous, AT(Frame, f_back, 8));
    SAY(frame_code, AT(Frame, f_code, 8));
    SAY(frame_position, AT(Frame, f_lasti, 4));
    NONE(frame_owner);
    SAY(code_bytes, sizeof(PyCodeObject));
    SAY(code_name, AT(PyCodeObject, co_name, 8));
    NONE(code_first_traceable);
#else
    SAY(GENERATOR_OWNER, FRAME_OWNED_BY_GENERATOR);
    SAY(FIRST_SHIM_OWNER, FRAME_OWNED_BY_FRAME_OBJECT + 1);
    SAY(frame_previous, AT(Frame, previous, 8));
    SOME(frame_owner, AT(Frame, owner, 1));
    SAY(code_bytes, offsetof(PyCodeObject, co_code_adaptive));
    SAY(code_name, AT(PyCodeObject, co_qualname, 8));
    SOME(code_first_traceable, AT(PyCodeObject, _co_firsttraceable, 4));
#endif

#if MINOR == 11 || MINOR == 12
    SAY(state_frame, AT(PyThreadState, cframe, 8));
    SOME(c_frame_frame, AT(_PyCFrame, current_frame, 8));
    SAY(frame_code, AT(Frame, f_code, 8));
    SAY(frame_position, AT(Frame, prev_instr, 8));
#endif

#if MINOR >= 13
    SAY(state_frame, AT(PyThreadState, current_frame, 8));
    NONE(c_frame_frame);
    SAY(frame_code, AT(Frame, f_executable, 8));
    SAY(frame_position, AT(Frame, instr_ptr, 8));
    printf("stated_at Some([%zu, %zu, %zu, %zu, %zu])\n", STATED(thread_state.current_frame),
           STATED(interpreter_frame.previous), STATED(interpreter_frame.executable),
           STATED(interpreter_frame.instr_ptr), STATED(interpreter_frame.owner));
#else
    NONE(stated_at);
#endif

#if MINOR >= 14
    SAY(CODE_TAG, Py_TAG_REFCNT);
    SAY(FIRST_SHIM_OWNER, FRAME_OWNED_BY_INTERPRETER);
#elif MINOR >= 12
    SAY(FIRST_SHIM_OWNER, FRAME_OWNED_BY_CSTACK);
#endif
}
