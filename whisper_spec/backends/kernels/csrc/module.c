/* The Python binding. Every type, shape and index is checked here, before a kernel sees a pointer. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "dispatch.h"
#include "feed_forward.h"
#include "parallel.h"

enum { MAX_ARRAYS = 8, MAX_THREADS = 1024 };
enum { READ = 0, WRITE = 1, ROW_STRIDED = 2, MAY_BE_NONE = 4 };

typedef struct {
    const Kernels *bodies[MAX_BODIES];
    int n_bodies;
} ModuleState;

/* One call: its body, its threads, and the buffers that it holds. After an error, `failed` is set
 * and later steps do nothing. */
typedef struct {
    const Kernels *kernels;
    int threads, n_views, failed;
    Py_buffer views[MAX_ARRAYS];
} Call;

typedef struct {
    void *data;
    int64_t shape[4], row_stride;
} Array;

static int require(Call *call, int condition, const char *message) {
    if (!call->failed && !condition) {
        PyErr_SetString(PyExc_ValueError, message);
        call->failed = 1;
    }
    return !call->failed;
}

static void begin(Call *call, PyObject *module, const char *name, int threads) {
    const ModuleState *state = PyModule_GetState(module);
    call->kernels = NULL, call->threads = threads, call->n_views = call->failed = 0;
    for (int i = 0; i < state->n_bodies; i++)
        if (strcmp(state->bodies[i]->name, name) == 0) call->kernels = state->bodies[i];
    require(call, call->kernels != NULL, "this processor lacks that instruction set");
    require(call, threads >= 1 && threads <= MAX_THREADS, "threads must be from 1 to 1024");
}

/* `type` is a struct-module code: f, b, h, ? or q. */
static Array take(Call *call, PyObject *object, char type, int ndim, int mode) {
    Array array = {0};
    if (call->failed || (mode & MAY_BE_NONE && object == Py_None)) return array;
    Py_buffer *view = &call->views[call->n_views];
    if (PyObject_GetBuffer(object, view, mode & WRITE ? PyBUF_RECORDS : PyBUF_RECORDS_RO) < 0) {
        call->failed = 1;
        return array;
    }
    call->n_views++;
    const char found = view->format[0] == 'l' && view->itemsize == 8 ? 'q' : view->format[0];
    if (!require(call, found == type && view->ndim == ndim, "an array has the wrong type or rank")) return array;
    if (mode & ROW_STRIDED) {
        require(call, (view->shape[1] == 1 || view->strides[1] == view->itemsize) && view->strides[0] % view->itemsize == 0,
                "an array's rows are not contiguous");
    } else {
        require(call, PyBuffer_IsContiguous(view, 'C'), "an array is not contiguous");
    }
    array.data = view->buf, array.row_stride = view->strides[0] / view->itemsize;
    for (int i = 0; i < ndim; i++) array.shape[i] = view->shape[i];
    return array;
}

static int is_matrix(Array array, int64_t rows, int64_t columns) {
    return array.shape[0] == rows && array.shape[1] == columns;
}

static int within(int64_t index, int64_t size) { return index >= 0 && index < size; }

static int is_head_dim(int64_t dim) { return dim > 0 && dim % KEY_PANEL == 0 && dim <= MAX_HEAD_DIM; }

static void run(Call *call, Task task, const void *job, int64_t count, size_t scratch_bytes) {
    int done;
    Py_BEGIN_ALLOW_THREADS
    done = run_tasks(task, job, count, scratch_bytes, call->threads);
    Py_END_ALLOW_THREADS
    if (!done) PyErr_NoMemory(), call->failed = 1;
}

static PyObject *end(Call *call) {
    for (int i = 0; i < call->n_views; i++) PyBuffer_Release(&call->views[i]);
    return call->failed ? NULL : Py_NewRef(Py_None);
}

/* Into how many parts to split each of `tasks`, so that every thread has work to the end. A part may repeat some of
 * its task's work, so there are no more than that needs. */
static int64_t parts_for(const Call *call, int64_t tasks, int64_t most) {
    if (tasks == 0) return 1;
    int64_t parts = smaller(most, call->threads / tasks);
    if (parts < 1) parts = 1;
    /* The last wave of parts is to leave at most an eighth of the threads' time idle. */
    while (parts < most && 8 * tasks * parts < 7 * round_up(tasks * parts, call->threads)) parts++;
    return parts;
}

/* Rows for each block of a product. Where there are several, each thread gets as many, of about one size. */
static int64_t even_block_rows(const Call *call, int64_t rows) {
    const int64_t most = call->kernels->block_rows, unit = most == BLOCK_ROWS ? 2 : TILE_ROWS;
    int64_t blocks = ceil_div(rows, most);
    if (blocks > call->threads) blocks = round_up(blocks, call->threads);
    return rows ? round_up(ceil_div(rows, blocks), unit) : unit;
}

/* A job with a layer's weights, columns and norm, and nothing yet to work on. */
static LinearJob take_layer(Call *call, PyObject **o, int64_t inputs, int64_t outputs) {
    const Array weights = take(call, o[0], 'b', 2, READ), columns = take(call, o[1], 'f', 2, READ);
    const Array norm = take(call, o[2], 'f', 2, MAY_BE_NONE);
    const int64_t panels = ceil_div(outputs, PANEL);
    const int two_bits = is_matrix(weights, panels, PANEL * round_up(inputs, DEPTH) / 4);
    require(call, inputs > 0 && outputs >= 0 && (two_bits || is_matrix(weights, panels, PANEL * round_up(inputs, DEPTH))),
            "the weights do not fit the input and output");
    require(call, is_matrix(columns, 3, panels * PANEL), "the column data does not fit the output");
    require(call, !norm.data || is_matrix(norm, 2, inputs), "the norm does not fit the input");
    return (LinearJob){.inputs = inputs, .outputs = outputs, .x_stride = inputs, .weights = weights.data,
                       .columns = columns.data, .norm = norm.data, .splits = 1, .two_bits = two_bits, .n_panels = panels};
}

static PyObject *linear(PyObject *module, PyObject *args) {
    const char *name;
    int threads, gelu;
    PyObject *o[7] = {[6] = Py_None};
    if (!PyArg_ParseTuple(args, "siOOOOpOO|O", &name, &threads, o, o + 1, o + 2, o + 3, &gelu, o + 4, o + 5, o + 6))
        return NULL;
    Call call;
    begin(&call, module, name, threads);
    const Array x = take(&call, o[0], 'f', 2, ROW_STRIDED);
    const Array residual = take(&call, o[4], 'f', 2, MAY_BE_NONE), out = take(&call, o[5], 'f', 2, WRITE);
    LinearJob job = take_layer(&call, o + 1, x.shape[1], out.shape[1]);
    require(&call, !residual.data || is_matrix(residual, x.shape[0], job.outputs), "the residual does not fit the output");
    const Array panels = take(&call, o[6], 'q', 1, MAY_BE_NONE);
    for (int64_t i = 0; i < panels.shape[0]; i++)
        require(&call, within(((const int64_t *)panels.data)[i], job.n_panels), "a panel is out of range");
    if (o[6] != Py_None) job.panels = panels.data, job.n_panels = panels.shape[0];
    if (require(&call, out.shape[0] == x.shape[0], "the input and output differ in rows")) {
        job.block_rows = even_block_rows(&call, x.shape[0]);
        const int64_t blocks = ceil_div(x.shape[0], job.block_rows);
        job.x = x.data, job.rows = x.shape[0], job.x_stride = x.row_stride;
        job.gelu = gelu, job.residual = residual.data, job.out = out.data;
        job.splits = parts_for(&call, blocks, job.n_panels);
        run(&call, call.kernels->linear, &job, blocks * job.splits, linear_scratch(job.inputs, job.block_rows));
    }
    return end(&call);
}

static PyObject *feed_forward(PyObject *module, PyObject *args) {
    const char *name;
    int threads, hidden;
    PyObject *o[8];
    if (!PyArg_ParseTuple(args, "siOOOOiOOOO", &name, &threads, o, o + 1, o + 2, o + 3, &hidden, o + 4, o + 5, o + 6, o + 7))
        return NULL;
    Call call;
    begin(&call, module, name, threads);
    const Array x = take(&call, o[0], 'f', 2, READ), out = take(&call, o[7], 'f', 2, WRITE);
    LinearJob widen = take_layer(&call, o + 1, x.shape[1], hidden), narrow = take_layer(&call, o + 4, hidden, x.shape[1]);
    if (require(&call, is_matrix(out, x.shape[0], x.shape[1]), "the input and output differ in shape")) {
        widen.x = x.data, widen.rows = x.shape[0], widen.gelu = 1, narrow.out = out.data;
        widen.block_rows = narrow.block_rows = even_block_rows(&call, widen.rows);
        const FeedForwardJob job = {call.kernels->linear, widen, narrow};
        run(&call, feed_forward_task, &job, ceil_div(widen.rows, widen.block_rows), feed_forward_scratch(&job));
    }
    return end(&call);
}

/* From its packed keys and values, their scales, and the heads' first columns. */
static Memory take_memory(Call *call, PyObject **o, int64_t head_dim, int64_t *rows) {
    const Array packed = take(call, o[0], 'h', 4, WRITE), scales = take(call, o[1], 'f', 3, WRITE);
    const Array starts = take(call, o[2], 'q', 1, READ);
    const int64_t heads = packed.shape[1];
    *rows = packed.shape[0];
    require(call, packed.shape[2] == 2 && is_matrix(scales, *rows, heads) && scales.shape[2] == 2,
            "the scales do not fit the packed memory");
    require(call, heads > 0 && is_head_dim(head_dim), "a head must be a multiple of 16 wide, and at most 128");
    const int64_t *at = starts.data;
    require(call, starts.shape[0] == heads + 1 && at[0] == 0, "the keys' columns do not fit the packed memory");
    for (int64_t head = 0; !call->failed && head < heads; head++)
        require(call, at[head] < at[head + 1] && at[head + 1] <= at[head] + head_dim && at[head + 1] % 2 == 0,
                "a head's keys must be a multiple of 2 wide, and no wider than its values");
    return call->failed ? (Memory){0} : (Memory){packed.data, scales.data, at, heads, head_dim, packed.shape[3]};
}

static int64_t key_width(const Memory *memory) { return memory->heads ? memory->key_starts[memory->heads] : 0; }

static int holds(const Memory *memory, int64_t frames) {
    /* The upper bound keeps the rounding of the weights from overflowing their sum. */
    return frames > 0 && frames <= 65536 && round_up(frames, KEY_PANEL) * memory->head_dim <= memory->capacity;
}

static PyObject *pack(PyObject *module, PyObject *args) {
    const char *name;
    int threads, head_dim, is_encoders;
    long long row;
    PyObject *o[5];
    if (!PyArg_ParseTuple(args, "siOOOOipLO", &name, &threads, o, o + 1, o + 2, o + 3, &head_dim, &is_encoders, &row, o + 4))
        return NULL;
    Call call;
    int64_t rows;
    begin(&call, module, name, threads);
    const Array source = take(&call, o[0], 'f', 2, ROW_STRIDED);
    const Memory memory = take_memory(&call, o + 1, head_dim, &rows);
    const Array merged = take(&call, o[4], 'f', 2, MAY_BE_NONE);
    const int64_t width = memory.heads * memory.head_dim;
    require(&call, source.shape[1] == key_width(&memory) + width, "the keys and values do not fit the packed memory");
    require(&call, !merged.data || merged.shape[1] == 2 * width, "the merged keys do not fit the others");
    if (require(&call, within(row, rows) && holds(&memory, merged.shape[0] + source.shape[0]),
                "the memory has no room for these frames")) {
        const PackJob job = {source.data, source.shape[0], source.row_stride, row, memory, merged.data, merged.shape[0]};
        run(&call, is_encoders ? call.kernels->pack_encoders : call.kernels->pack, &job, 2 * memory.heads, 0);
    }
    return end(&call);
}

static PyObject *attend(PyObject *module, PyObject *args) {
    const char *name;
    int threads, head_dim, is_encoders;
    PyObject *o[7];
    if (!PyArg_ParseTuple(args, "siOOOOipOOO", &name, &threads, o, o + 1, o + 2, o + 3, &head_dim, &is_encoders, o + 4,
                          o + 5, o + 6))
        return NULL;
    Call call;
    int64_t rows, most_frames = 0, most_queries = 0, next = 0;
    begin(&call, module, name, threads);
    const Array queries = take(&call, o[0], 'f', 2, ROW_STRIDED);
    const Memory memory = take_memory(&call, o + 1, head_dim, &rows);
    const Array spans = take(&call, o[4], 'q', 2, READ), out = take(&call, o[5], 'f', 2, WRITE);
    require(&call, queries.shape[1] == key_width(&memory), "the queries do not fit the packed memory");
    require(&call, spans.shape[1] == 4 && is_matrix(out, queries.shape[0], memory.heads * memory.head_dim),
            "the spans or the output have the wrong shape");
    const Array log_counts = take(&call, o[6], 'f', 3, MAY_BE_NONE);
    const int64_t n_merged = log_counts.shape[2];
    require(&call, !n_merged || (is_matrix(log_counts, rows, memory.heads) && n_merged % KEY_PANEL == 0),
            "the counts do not fit the packed memory");
    for (int64_t i = 0; !call.failed && i < spans.shape[0]; i++) {
        const QuerySpan span = ((const QuerySpan *)spans.data)[i];
        if (!require(&call, within(span.row, rows) && holds(&memory, span.frames) && span.frames > n_merged &&
                            span.first == next && within(span.count, queries.shape[0] + 1), "a span is out of range")) break;
        next += span.count;
        if (span.frames > most_frames) most_frames = span.frames;
        if (span.count > most_queries) most_queries = span.count;
    }
    if (require(&call, next == queries.shape[0], "the spans do not cover the queries")) {
        const int64_t tasks = spans.shape[0] * memory.heads;
        /* Long spans go in chunks of about 250 queries, so that a thread that lags holds up little. */
        const int64_t fewest = ceil_div(most_queries, 250);
        const int64_t chunks = fewest * parts_for(&call, tasks * fewest, fewest ? most_queries / fewest / TILE_QUERY_ROWS : 0);
        const AttendJob job = {queries.data, queries.row_stride, chunks,          spans.data,
                               memory,       out.data,           log_counts.data, n_merged};
        run(&call, is_encoders ? call.kernels->attend_encoders : call.kernels->attend, &job, tasks * job.chunks, attend_scratch(most_frames));
    }
    return end(&call);
}

static PyObject *self_attend(PyObject *module, PyObject *args) {
    const char *name;
    int threads;
    PyObject *o[7];
    if (!PyArg_ParseTuple(args, "siOOOOOOO", &name, &threads, o, o + 1, o + 2, o + 3, o + 4, o + 5, o + 6)) return NULL;
    Call call;
    begin(&call, module, name, threads);
    const Array qkv = take(&call, o[0], 'f', 2, READ), keys = take(&call, o[1], 'f', 4, WRITE);
    const Array values = take(&call, o[2], 'f', 4, WRITE), rows = take(&call, o[3], 'q', 1, READ);
    const Array slots = take(&call, o[4], 'q', 1, READ), visible = take(&call, o[5], '?', 2, READ);
    const Array out = take(&call, o[6], 'f', 2, WRITE);
    const int64_t tokens = qkv.shape[0], heads = keys.shape[1], n_slots = keys.shape[2], dim = keys.shape[3];
    require(&call, is_head_dim(dim) && memcmp(keys.shape, values.shape, sizeof keys.shape) == 0 &&
                   qkv.shape[1] == 3 * heads * dim && is_matrix(out, tokens, heads * dim),
            "the cache does not fit the input and output");
    require(&call, rows.shape[0] == tokens && slots.shape[0] == tokens && visible.shape[0] == tokens &&
                   visible.shape[1] <= n_slots, "the rows, slots or mask do not fit the input");
    for (int64_t t = 0; !call.failed && t < tokens; t++)
        require(&call, within(((int64_t *)rows.data)[t], keys.shape[0]) && within(((int64_t *)slots.data)[t], n_slots),
                "a row or slot is out of range");
    if (!call.failed) {
        const int64_t chunks = parts_for(&call, heads, smaller(tokens, keys.shape[0]));
        const SelfAttendJob job = {qkv.data, keys.data, values.data, rows.data,        slots.data, visible.data, tokens,
                                   heads,    dim,       n_slots,     visible.shape[1], chunks,     out.data};
        run(&call, call.kernels->self_attend, &job, heads * chunks, 2 * floats_scratch(job.width));
    }
    return end(&call);
}

static PyObject *pick(PyObject *module, PyObject *args) {
    const char *name;
    int threads;
    PyObject *o[6];
    if (!PyArg_ParseTuple(args, "siOOOOOO", &name, &threads, o, o + 1, o + 2, o + 3, o + 4, o + 5)) return NULL;
    Call call;
    begin(&call, module, name, threads);
    const Array logits = take(&call, o[0], 'f', 2, READ), biases = take(&call, o[1], 'f', 2, READ);
    const Array allowed = take(&call, o[2], 'q', 2, READ), noise = take(&call, o[3], 'f', 2, MAY_BE_NONE);
    const Array tokens = take(&call, o[4], 'q', 1, WRITE), logprobs = take(&call, o[5], 'f', 1, WRITE);
    const int64_t count = logits.shape[0], vocab = logits.shape[1];
    require(&call, biases.shape[1] == vocab && is_matrix(allowed, count, 5) && tokens.shape[0] == count &&
                   logprobs.shape[0] == count && (!noise.data || is_matrix(noise, count, vocab)),
            "an array does not fit the logits");
    for (int64_t i = 0; !call.failed && i < count; i++) {
        const Allowed a = ((const Allowed *)allowed.data)[i];
        require(&call, within(a.bias, biases.shape[0]) && 0 <= a.text_start && a.text_start <= a.text_end &&
                       a.text_end <= a.time_start && a.time_start <= a.time_end && a.time_end <= vocab &&
                       (a.text_start < a.text_end || a.time_start < a.time_end),
                "the allowed ranges are out of order or empty");
    }
    if (!call.failed) {
        const PickJob job = {logits.data, biases.data, noise.data, allowed.data, vocab, tokens.data, logprobs.data};
        run(&call, call.kernels->pick, &job, count, floats_scratch(vocab));
    }
    return end(&call);
}

static int set_up(PyObject *module) {
    ModuleState *state = PyModule_GetState(module);
    state->n_bodies = usable_bodies(state->bodies);
    PyObject *names = PyTuple_New(state->n_bodies);
    for (int i = 0; names && i < state->n_bodies; i++)
        PyTuple_SetItem(names, i, PyUnicode_FromString(state->bodies[i]->name));
    const int status = PyModule_AddObjectRef(module, "INSTRUCTION_SETS", names);
    Py_XDECREF(names);
    return status;
}

static PyMethodDef methods[] = {
    {"linear", linear, METH_VARARGS, NULL},           {"pack", pack, METH_VARARGS, NULL},
    {"attend", attend, METH_VARARGS, NULL},           {"pick", pick, METH_VARARGS, NULL},
    {"self_attend", self_attend, METH_VARARGS, NULL}, {"feed_forward", feed_forward, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot module_slots[] = {{Py_mod_exec, set_up}, {0, NULL}};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_native", NULL, sizeof(ModuleState), methods, module_slots, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
