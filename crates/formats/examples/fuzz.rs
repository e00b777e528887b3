//! libFuzzer on the parser that `TAKT_FUZZ` names. `tests/fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

use takt_formats::fuzz::{PARSERS, Property};

static HOLDS: LazyLock<Property> = LazyLock::new(|| {
    let wanted = std::env::var("TAKT_FUZZ").unwrap_or_default();
    let parser = PARSERS.iter().find(|(name, _)| *name == wanted);
    parser.expect("TAKT_FUZZ names a parser").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    HOLDS(bytes);
});
