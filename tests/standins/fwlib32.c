/* A stand-in for FANUC's FOCAS library: a simulated two-path lathe, with no network.
 *
 * Each control is a file, $STANDIN_FOLDER/HOST, which a test maps too (harness/standins.py).
 * Where the real library is known to abort or to fail, so does this one.
 * Compile with -DLONG=int64_t for a build whose structs have a 64-bit long.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifndef LONG
#define LONG int32_t
#endif

enum { BUSY = -1, HANDLE = -8, SOCKET = -16, LENGTH = 2, NUMBER = 3, NOOPT = 6, PROT = 7, PATH = 11 };
enum { MAX_CLIENTS = 5, G = 0, CYCLE_MS = 1500, TOOL_MS = 600 };

typedef struct {
    int32_t off, boots, delay_ms, busy_every, no_servo_meter, protect, handles, writes;
    struct { int32_t mantissa, decimals; } macros[1000];
    uint8_t pmc[13][2048];
    /* The latest writes of macros, by their count. */
    struct { double time, mantissa, decimals; } written[256];
} Control;

typedef struct { LONG data; short dec, unit; char name, suffix1, suffix2, spare; } LOADELM;
typedef struct { LOADELM load, speed; } ODBSPLOAD;
typedef struct { short unused[2]; LONG data; } ODBACT;
typedef struct { short addinfo, max_axis; char cnc_type[2], mt_type[2], series[4], version[4], axes[2]; } ODBSYS;
typedef struct { short hdck, tmmode, aut, run, motion, mstb, emergency, alarm, edit; } ODBST;
typedef struct { char name[36]; LONG number; } ODBEXEPRG;
typedef struct { short kind, block; LONG value; char flag1, flag2, rest[250]; } ODBMDL;
typedef struct { short number, axis; LONG value; char rest[252]; } IODBPSD;
typedef struct { short number, unused; LONG mantissa; short decimals; } ODBM;
typedef struct { short area, type; unsigned short first, last; uint8_t data[]; } IODBPMC;

static struct { Control *control; pthread_t thread; int boot, path, calls; } handles[1024];
static int started, opened;

static int cycle_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000 + now.tv_nsec / 1000000) % CYCLE_MS;
}

/* Tools 1 and 2 cut in turn, and then the program rests. */
static int running(void) { return cycle_ms() < 2 * TOOL_MS; }
static int tool(void) { return cycle_ms() < TOOL_MS ? 1 : 2; }

static short enter(unsigned short h) {
    Control *control = handles[h].control;
    if (!control || !pthread_equal(handles[h].thread, pthread_self())) return HANDLE;
    usleep(1000 * control->delay_ms);
    if (control->off || control->boots != handles[h].boot) return SOCKET;
    int every = control->busy_every;
    return every && ++handles[h].calls % every == 0 ? BUSY : 0;
}

#define ENTER                     \
    short code = enter(h);        \
    if (code) return code;        \
    Control *control = handles[h].control; \
    (void)control

short cnc_startupprocess(long level, const char *log) {
    FILE *file = fopen(log, "a");
    if (!file || level > 3 || started++) abort();
    return fclose(file);
}

short cnc_allclibhndl3(const char *host, unsigned short port, long timeout, unsigned short *h) {
    if (!started || timeout <= 0) abort();
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STANDIN_FOLDER"), host);
    int file = open(path, O_RDWR);
    if (file < 0 || port != 8193) return sleep(timeout), SOCKET;
    Control *control = mmap(0, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (control->handles >= MAX_CLIENTS) return HANDLE;
    /* Even without power: the connection is half open, and only the next call fails. */
    *h = __atomic_add_fetch(&opened, 1, __ATOMIC_SEQ_CST);
    control->handles++;
    handles[*h].control = control;
    handles[*h].thread = pthread_self();
    handles[*h].boot = control->boots;
    handles[*h].path = 1;
    return 0;
}

short cnc_freelibhndl(unsigned short h) {
    if (!handles[h].control || !pthread_equal(handles[h].thread, pthread_self())) return HANDLE;
    handles[h].control->handles--;
    handles[h].control = 0;
    return 0;
}

short cnc_setpath(unsigned short h, short path) {
    ENTER;
    if (path > 2) return PATH;
    handles[h].path = path ? path : 1;
    return 0;
}

short cnc_sysinfo(unsigned short h, ODBSYS *out) {
    ENTER;
    *out = (ODBSYS){0, 32, {'3', '1'}, {'T', 'T'}, {'G', '4', '2', 'A'}, {'1', '7', '.', '0'}, {'0', '2'}};
    return 0;
}

short cnc_statinfo(unsigned short h, ODBST *out) {
    ENTER;
    *out = (ODBST){.aut = 1, .run = running() ? 3 : 0, .motion = 1, .alarm = 2};
    return 0;
}

short cnc_rdspmeter(unsigned short h, short type, short *count, ODBSPLOAD *out) {
    ENTER;
    int first = handles[h].path == 1, spindles = first ? 2 : 1;
    if (*count > spindles) *count = spindles;
    for (int n = 0; n < *count; n++) {
        int tenths = !first ? 77 : n ? 25 : running() ? 205 * tool() : 0;
        if (type != 1) out[n].load = (LOADELM){tenths, 1, 0, 'S', '1' + n, 0, 0};
        if (type != 0) out[n].speed = (LOADELM){1200 + n, 0, 1, 'S', '1' + n, 0, 0};
    }
    return 0;
}

short cnc_rdsvmeter(unsigned short h, short *count, LOADELM *out) {
    ENTER;
    if (control->no_servo_meter) return NOOPT;
    if (*count > 2) *count = 2;
    char suffix = handles[h].path == 1 ? ' ' : '2';
    for (int n = 0; n < *count; n++) out[n] = (LOADELM){n ? -1234 : 800, 2, 0, "XZ"[n], suffix, ' ', 0};
    return 0;
}

short cnc_acts(unsigned short h, ODBACT *out) { ENTER; out->data = 600; return 0; }
short cnc_actf(unsigned short h, ODBACT *out) { ENTER; out->data = 150; return 0; }

short cnc_exeprgname(unsigned short h, ODBEXEPRG *out) {
    ENTER;
    *out = (ODBEXEPRG){"SHAFT-7", 0};
    return 0;
}

/* It looks ahead to the next tool, and does not end its text. */
short cnc_rdexecprog(unsigned short h, unsigned short *length, short *blocks, char *text) {
    ENTER;
    const char ahead[] = "N10 G1 Z-20.\nN20 T0909\n";
    if (*length < strlen(ahead)) return LENGTH;
    memset(text, '?', *length);
    memcpy(text, ahead, *length = strlen(ahead));
    *blocks = 2;
    return 0;
}

short cnc_modal(unsigned short h, short type, short block, ODBMDL *out) {
    ENTER;
    *out = (ODBMDL){type, block, type == 108 && block == 0 ? 101 * tool() : 9999, 0, 0, {0}};
    return 0;
}

/* The part counter is stuck, as where the program never calls the M code that counts. */
short cnc_rdparam(unsigned short h, short number, short axis, short length, IODBPSD *out) {
    ENTER;
    if (number != 6711) return NUMBER;
    if (length != 8 || axis) return LENGTH;
    *out = (IODBPSD){number, 0, 17, {0}};
    return 0;
}

short cnc_rdmacro(unsigned short h, short number, short length, ODBM *out) {
    ENTER;
    if (length != 10) return LENGTH;
    if (number > 999 || handles[h].path != 1) return NUMBER;
    *out = (ODBM){number, 0, control->macros[number].mantissa, control->macros[number].decimals};
    return 0;
}

short cnc_wrmacro(unsigned short h, short number, short length, long mantissa, short decimals) {
    ENTER;
    if (length != 10) return LENGTH;
    if (number < 100 || number > 999 || handles[h].path != 1 || labs(mantissa) > 999999999) return NUMBER;
    if (control->protect) return PROT;
    control->macros[number].mantissa = mantissa;
    control->macros[number].decimals = decimals;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    control->written[control->writes % 256].time = now.tv_sec + now.tv_nsec / 1e9;
    control->written[control->writes % 256].mantissa = mantissa;
    control->written[control->writes % 256].decimals = decimals;
    __atomic_add_fetch(&control->writes, 1, __ATOMIC_SEQ_CST);
    return 0;
}

static int fits(int type, int first, int last, int length) {
    int bytes = last - first + 1;
    return last < 2048 && bytes % (1 << type) == 0 && length == 8 + bytes;
}

short pmc_rdpmcrng(unsigned short h, short area, short type, unsigned short first,
                   unsigned short last, unsigned short length, IODBPMC *out) {
    ENTER;
    if (!fits(type, first, last, length)) return LENGTH;
    *out = (IODBPMC){area, type, first, last};
    memcpy(out->data, &control->pmc[area][first], length - 8);
    return 0;
}

short pmc_wrpmcrng(unsigned short h, unsigned short length, IODBPMC *in) {
    ENTER;
    if (!fits(in->type, in->first, in->last, length)) return LENGTH;
    /* The ladder overwrites its own outputs at once. */
    if (in->area != G) memcpy(&control->pmc[in->area][in->first], in->data, length - 8);
    return 0;
}
