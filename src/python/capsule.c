/* The DLPack capsules of the Python package. A consumer may drop one while an exception is propagating, and a ctypes
 * callback would swallow that exception, so the deleters are in C. */
#include <stdint.h>

/* From Python's stable ABI, which the interpreter provides. Declared here so that one build serves every version. */
typedef struct PyObject PyObject;
int Py_IsInitialized(void);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
void Py_IncRef(PyObject* object);
void Py_DecRef(PyObject* object);
PyObject* PyCapsule_New(void* pointer, const char* name, void (*destructor)(PyObject*));
int PyCapsule_IsValid(PyObject* capsule, const char* name);
void* PyCapsule_GetPointer(PyObject* capsule, const char* name);

/* DLManagedTensor, and the start of DLManagedTensorVersioned. */
typedef struct Plain {
  uint64_t tensor[6];
  PyObject* holder;
  void (*deleter)(struct Plain*);
} Plain;

typedef struct Versioned {
  uint32_t version[2];
  PyObject* holder;
  void (*deleter)(struct Versioned*);
} Versioned;

static const char plain_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

/* From any thread, and possibly after the interpreter has gone. */
static void release(PyObject* holder) {
  if (!Py_IsInitialized()) return;
  const int state = PyGILState_Ensure();
  Py_DecRef(holder);
  PyGILState_Release(state);
}

static void delete_plain(Plain* managed) { release(managed->holder); }

static void delete_versioned(Versioned* managed) { release(managed->holder); }

/* A consumer renames the capsule that it takes, and then calls the deleter itself. */
static void destroy_capsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, plain_name)) delete_plain(PyCapsule_GetPointer(capsule, plain_name));
  if (PyCapsule_IsValid(capsule, versioned_name)) delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

/* A capsule of `managed`, which keeps `holder` alive until the consumer is done. `holder` owns `managed`. */
PyObject* gemmtune_capsule_new(void* managed, int is_versioned, PyObject* holder) {
  if (is_versioned) {
    Versioned* versioned = managed;
    versioned->holder = holder;
    versioned->deleter = delete_versioned;
  } else {
    Plain* plain = managed;
    plain->holder = holder;
    plain->deleter = delete_plain;
  }
  PyObject* capsule = PyCapsule_New(managed, is_versioned ? versioned_name : plain_name, destroy_capsule);
  if (capsule) Py_IncRef(holder);
  return capsule;
}
