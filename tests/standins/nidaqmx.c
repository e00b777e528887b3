/* A stand-in for NI-DAQmx: a simulated four-channel delta-sigma module, paced by the clock.
 *
 * Sample n of input aiK is n + K/10, times 100 / sensitivity for an accelerometer. The module is the
 * file $STANDIN_FOLDER/DEVICE, which a test maps too (harness/standins.py).
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { OVERRUN = -200279, TIMEOUT = -200284, TOO_SMALL = -200229, BAD_VALUE = -200077 };
enum { BAD_DEVICE = -200220, RESERVED = -50103, UNREACHABLE = -201003 };

typedef struct { int32_t off, stall_ms, short_reads, overloaded, reserved; } Module;

typedef struct {
    Module *module;
    int inputs, holds;
    double offset[4], gain[4], rate, started;
    uint64_t buffer, position;
} Task;

static __thread const char *last_error = "";

static int32_t fail(int32_t code, const char *text) { return last_error = text, code; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int32_t DAQmxGetExtendedErrorInfo(char *text, uint32_t size) {
    snprintf(text, size, "%s\n\nTask Name: _unnamedTask<0>", last_error);
    return 0;
}

int32_t DAQmxCreateTask(const char *name, Task **task) {
    *task = calloc(1, sizeof **task);
    return strlen(name) ? BAD_VALUE : 0;
}

static int32_t add(Task *task, const char *physical, double gain) {
    char device[64], path[4096];
    int input, file;
    if (sscanf(physical, "%63[^/]/ai%d", device, &input) != 2 || task->inputs == 4) return BAD_VALUE;
    snprintf(path, sizeof path, "%s/%s", getenv("STANDIN_FOLDER"), device);
    if ((file = open(path, O_RDWR)) < 0) return fail(BAD_DEVICE, "Device identifier is invalid.");
    task->module = mmap(0, sizeof(Module), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    task->offset[task->inputs] = input / 10.0;
    task->gain[task->inputs++] = gain;
    return close(file);
}

int32_t DAQmxCreateAIVoltageChan(Task *task, const char *physical, const char *name, int32_t terminal,
                                 double min, double max, int32_t units, const char *scale) {
    if (*name || terminal != -1 || min >= max || units != 10348 || scale) return BAD_VALUE;
    return add(task, physical, 1);
}

int32_t DAQmxCreateAIAccelChan(Task *task, const char *physical, const char *name, int32_t terminal,
                               double min, double max, int32_t units, double sensitivity,
                               int32_t per, int32_t excitation, double amperes, const char *scale) {
    if (*name || terminal != -1 || min >= max || units != 10186 || scale) return BAD_VALUE;
    if (per != 12509 || excitation != 10200 || amperes != 0.002) return BAD_VALUE;
    return add(task, physical, 100 / sensitivity);
}

/* The rate is rounded up to 51200 / n, without a word. */
int32_t DAQmxCfgSampClkTiming(Task *task, const char *source, double rate, int32_t edge, int32_t mode,
                              uint64_t samples) {
    if (*source || rate > 51200 || edge != 10280 || mode != 10123) return BAD_VALUE;
    int divisor = 51200 / rate;
    task->rate = 51200.0 / (divisor > 31 ? 31 : divisor);
    task->buffer = samples;
    return 0;
}

int32_t DAQmxGetSampClkRate(Task *task, double *rate) { return *rate = task->rate, 0; }

int32_t DAQmxStartTask(Task *task) {
    if (task->module->off) return fail(UNREACHABLE, "Device cannot be accessed.");
    if (task->module->reserved) return fail(RESERVED, "The specified resource is reserved.");
    task->module->reserved = task->holds = 1;
    task->started = now();
    return 0;
}

int32_t DAQmxClearTask(Task *task) {
    if (task->holds) task->module->reserved = 0;
    free(task);
    return 0;
}

int32_t DAQmxReadAnalogF64(Task *task, int32_t rows, double timeout, uint32_t fill, double *values,
                           uint32_t capacity, int32_t *read, uint32_t *reserved) {
    Module *module = task->module;
    *read = 0;
    if (reserved || timeout <= 0) return BAD_VALUE;
    if ((uint32_t)(rows * task->inputs) > capacity) return TOO_SMALL;
    if (module->stall_ms) usleep(1000 * __atomic_exchange_n(&module->stall_ms, 0, __ATOMIC_SEQ_CST));
    if (module->off) return fail(UNREACHABLE, "Device cannot be accessed.");
    if ((now() - task->started) * task->rate > task->position + task->buffer)
        return fail(OVERRUN, "The application is not able to keep up with the hardware acquisition.");
    *read = module->short_reads ? rows / 3 : rows;
    double wait = task->started + (task->position + *read) / task->rate - now();
    if (wait > 0) usleep(1e6 * wait);
    for (int row = 0; row < *read; row++, task->position++)
        for (int input = 0; input < task->inputs; input++)
            values[fill ? row * task->inputs + input : input * rows + row] =
                (task->position + task->offset[input]) * task->gain[input];
    return *read < rows ? fail(TIMEOUT, "Some samples have not yet been acquired.") : 0;
}

int32_t DAQmxGetReadOverloadedChansExist(Task *task, uint32_t *any) {
    *any = __atomic_exchange_n(&task->module->overloaded, 0, __ATOMIC_SEQ_CST);
    return 0;
}
