// SPDX-License-Identifier: MIT
#include "binding.h"

static struct dlfs_selection *selection_of(PyObject *self)
{
	return ((struct selection_object *)self)->selection;
}

PyObject *wrap_selection(struct dlfs_selection *selection)
{
	struct selection_object *self = PyObject_New(struct selection_object, selection_type);

	if (self)
		self->selection = selection;
	else
		dlfs_selection_free(selection);
	return (PyObject *)self;
}

static void selection_free(PyObject *self)
{
	dlfs_selection_free(selection_of(self));
	free_object(self);
}

PyObject *concat_selections(PyObject *Py_UNUSED(module), PyObject *parts)
{
	Py_ssize_t count = PyTuple_Size(parts);
	struct dlfs_selection **selections, *joined;
	int error;

	if (count < 0)
		return NULL;
	for (Py_ssize_t i = 0; i < count; i++)
		if (Py_TYPE(PyTuple_GetItem(parts, i)) != selection_type)
			return PyErr_Format(PyExc_TypeError, "part %zd is not a selection", i);
	selections = PyMem_Calloc((size_t)count, sizeof(void *));
	if (!selections)
		return PyErr_NoMemory();
	for (Py_ssize_t i = 0; i < count; i++)
		selections[i] = selection_of(PyTuple_GetItem(parts, i));
	WITHOUT_GIL(error = dlfs_select_concat(selections, (size_t)count, &joined));
	PyMem_Free(selections);
	return error ? raise_argument_error(error) : wrap_selection(joined);
}

static PyObject *selection_weighted(PyObject *self, PyObject *arguments)
{
	struct dlfs_selection *weighted;
	Py_buffer weights;
	uint64_t draws;
	int error;

	if (!PyArg_ParseTuple(arguments, "y*O&", &weights, to_uint64, &draws))
		return NULL;
	WITHOUT_GIL(error = dlfs_select_weighted(selection_of(self), weights.buf,
						 (size_t)weights.len / sizeof(double), draws,
						 &weighted));
	PyBuffer_Release(&weights);
	return error ? raise_argument_error(error) : wrap_selection(weighted);
}

static PyObject *selection_ids(PyObject *self, PyObject *Py_UNUSED(ignored))
{
	uint64_t count = dlfs_selection_count(selection_of(self)), *out;
	PyObject *ids = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(*out)));
	int error;

	if (!ids)
		return NULL;
	out = (uint64_t *)PyByteArray_AsString(ids);
	WITHOUT_GIL(error = dlfs_selection_ids(selection_of(self), 0, count, out));
	if (!error)
		return ids;
	Py_DECREF(ids);
	return raise_error(error);
}

static PyMethodDef selection_methods[] = {
	{ "weighted", selection_weighted, METH_VARARGS, NULL },
	{ "ids", selection_ids, METH_NOARGS, NULL },
	{ 0 },
};

static PyType_Slot selection_slots[] = {
	{ Py_tp_dealloc, selection_free },
	{ Py_tp_methods, selection_methods },
	{ 0 },
};

PyType_Spec selection_spec = { "dlfs._native.Selection", sizeof(struct selection_object), 0,
			       INTERNAL_TYPE, selection_slots };
