//! What people type into a TOML file that their other programs would have understood.

use toml::Spanned;
use toml::de::DeValue;

pub(crate) const BACKSLASH: &str =
    "a backslash in double quotes begins an escape; write paths with /";

/// The likely cause of a syntax error at this place in the text.
pub(crate) fn advice(text: &str, at: usize) -> Option<&'static str> {
    let start = text[..text.floor_char_boundary(at)].rfind('\n');
    let line = text[start.map_or(0, |end| end + 1)..].lines().next()?;
    let line = line.split('#').next()?;
    let decimal_comma = |it: &[u8]| matches!(it, [b'0'..=b'9', b',', b'0'..=b'9']);
    if line.contains(['“', '”', '„', '‘', '’']) {
        Some("use straight quotation marks")
    } else if line.contains('\\') {
        Some(BACKSLASH)
    } else if !line.contains(['[', '{']) && line.as_bytes().windows(3).any(decimal_comma) {
        Some("write a number with a decimal point, and no thousands mark")
    } else {
        None
    }
}

/// Where texts hold a control character, as `"data\new"` does.
pub(crate) fn escapes(value: &Spanned<DeValue<'_>>) -> Vec<usize> {
    match value.get_ref() {
        DeValue::String(text) if text.contains(char::is_control) => vec![value.span().start],
        DeValue::Array(items) => items.iter().flat_map(escapes).collect(),
        DeValue::Table(table) => table.values().flat_map(escapes).collect(),
        _ => Vec::new(),
    }
}
