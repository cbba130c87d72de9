// SPDX-License-Identifier: MIT
/* The library's profile. Its calls are short and keep the GIL, so they never overlap. */
#include "binding.h"

struct profile_object {
	PyObject base;
	struct dlfs_profile *profile;
};

static struct dlfs_profile *profile_of(PyObject *self)
{
	return ((struct profile_object *)self)->profile;
}

static PyObject *profile_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
	static char *names[] = { "mount", "pid", "interval_ms", NULL };
	struct dlfs_profile_options options = { .size = sizeof(options) };
	struct profile_object *object;
	struct dlfs_profile *profile;
	PyObject *mount;
	int error;

	if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OII", names, &mount, &options.pid,
					 &options.interval_ms))
		return NULL;
	if (mount != Py_None && PyBytes_AsStringAndSize(mount, (char **)&options.mount, NULL))
		return NULL;
	error = dlfs_profile_start(&options, &profile);
	if (error)
		return raise_argument_error(error);
	object = PyObject_New(struct profile_object, type);
	if (!object) {
		dlfs_profile_free(profile);
		return NULL;
	}
	object->profile = profile;
	return &object->base;
}

static void profile_free(PyObject *self)
{
	dlfs_profile_free(profile_of(self));
	free_object(self);
}

static PyObject *profile_stop(PyObject *self, PyObject *unused)
{
	(void)unused;
	dlfs_profile_stop(profile_of(self));
	Py_RETURN_NONE;
}

static PyObject *profile_report(PyObject *self, PyObject *arguments)
{
	unsigned int format;
	PyObject *report;
	size_t length;
	char *bytes;
	int error;

	if (!PyArg_ParseTuple(arguments, "I", &format))
		return NULL;
	error = dlfs_profile_report(profile_of(self), format, &bytes, &length);
	if (error)
		return raise_error(error);
	report = PyBytes_FromStringAndSize(bytes, (Py_ssize_t)length);
	free(bytes);
	return report;
}

static PyObject *profile_save(PyObject *self, PyObject *arguments)
{
	unsigned int format;
	const char *path;
	int error;

	if (!PyArg_ParseTuple(arguments, "Iy", &format, &path))
		return NULL;
	error = dlfs_profile_save(profile_of(self), format, path);
	return error ? raise_error(error) : Py_NewRef(Py_None);
}

static PyMethodDef profile_methods[] = {
	{ "stop", profile_stop, METH_NOARGS, NULL },
	{ "report", profile_report, METH_VARARGS, NULL },
	{ "save", profile_save, METH_VARARGS, NULL },
	{ 0 },
};

static PyType_Slot profile_slots[] = {
	{ Py_tp_new, profile_new },
	{ Py_tp_dealloc, profile_free },
	{ Py_tp_methods, profile_methods },
	{ 0 },
};

PyType_Spec profile_spec = { "dlfs._native.Profile", sizeof(struct profile_object), 0, FINAL_TYPE,
			     profile_slots };
