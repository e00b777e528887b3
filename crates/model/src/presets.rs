//! Settings that the inference and training libraries read from the environment alone.
//!
//! The environment may only be changed while a process has one thread, so the loader does it,
//! before `main`.

#![allow(unsafe_code)]

/// Our networks are too small to keep more threads busy.
const MAX_TRAINING_THREADS: usize = 8;

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = preset;

extern "C" fn preset() {
    // Without this, candle parses /proc/cpuinfo again for every matrix product.
    let threads = std::env::var("RAYON_NUM_THREADS").unwrap_or_else(|_| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        cores.min(MAX_TRAINING_THREADS).to_string()
    });
    for (name, value) in [
        ("ORT_DISABLE_TELEMETRY", "1"),
        ("RAYON_NUM_THREADS", &threads),
    ] {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var(name, value) };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn telemetry_is_off_before_anything_runs() {
        assert_eq!(std::env::var("ORT_DISABLE_TELEMETRY").unwrap(), "1");
    }
}
