//! Addresses. A name stays one part of its path, whatever it holds.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

fn part(name: &str) -> PercentEncode<'_> {
    utf8_percent_encode(name, ESCAPED)
}

pub fn alarm(id: &str) -> String {
    format!("/alarms/{}", part(id))
}

pub fn asset(asset: &str) -> String {
    format!("/assets/{}", part(asset))
}

pub fn mode(of: &str, job: &str) -> String {
    format!("{}/{}/mode", asset(of), part(job))
}

pub fn report(version: &str) -> String {
    format!("/models/{}/report", part(version))
}

pub fn login(next: &str) -> String {
    format!("/login?next={}", part(next))
}
