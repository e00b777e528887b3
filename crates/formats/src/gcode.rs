//! Tells the tool in use from the blocks that a control executes.
//!
//! On a machine with a tool changer, `T` only preselects and `M6` changes. On a turret, `T` changes
//! at once. A machine counts as having a changer from its first `M6`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolCalls {
    has_changer: bool,
    selected: Option<u32>,
}

impl ToolCalls {
    /// Gives the tool that this block brings into use. `has_changer` is for when that is known
    /// before the first `M6`.
    pub fn read(&mut self, block: &str, has_changer: bool) -> Option<u32> {
        let changes = changes_tool(block);
        self.has_changer |= has_changer || changes;
        let mut calls = words(block).filter(|(letter, _)| *letter == b'T');
        let called = calls.next().and_then(|(_, digits)| self.number(digits));
        self.selected = called.or(self.selected);
        if self.has_changer {
            self.selected.filter(|_| changes)
        } else {
            called
        }
    }

    /// A turret's `T0102` is tool 1 with offset 2, and `T010203` adds a nose radius.
    fn number(&self, digits: &str) -> Option<u32> {
        let has_offset = !self.has_changer || digits.starts_with('0') && digits.len() != 3;
        match digits.len() {
            3 | 4 if has_offset => digits[..digits.len() - 2].parse().ok(),
            5 | 6 if has_offset => digits[..digits.len() - 4].parse().ok(),
            _ => digits.parse().ok(),
        }
    }
}

pub fn changes_tool(block: &str) -> bool {
    words(block).any(|(letter, digits)| letter == b'M' && digits.parse() == Ok(6u32))
}

/// Each letter that stands alone before a whole number, outside comments and names.
fn words(block: &str) -> impl Iterator<Item = (u8, &str)> {
    let mut closer = None;
    let mut after_letter = false;
    block.bytes().enumerate().filter_map(move |(at, byte)| {
        let alone = !std::mem::replace(&mut after_letter, byte.is_ascii_alphabetic());
        match (closer, byte) {
            (Some(end), _) => closer = Some(end).filter(|end| *end != byte),
            (None, b'(') => closer = Some(b')'),
            (None, b'<') => closer = Some(b'>'),
            (None, b'"') => closer = Some(b'"'),
            (None, b';') => closer = Some(b'\n'),
            _ if alone && byte.is_ascii_alphabetic() => {
                let rest = block[at + 1..].trim_start_matches([' ', '=']);
                let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
                return (digits > 0).then(|| (byte.to_ascii_uppercase(), &rest[..digits]));
            }
            _ => {}
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each change, with the index of its block.
    fn changes(blocks: &[&str], has_changer: bool) -> Vec<(usize, u32)> {
        let mut calls = ToolCalls::default();
        let change = |(at, block): (usize, &&str)| Some((at, calls.read(block, has_changer)?));
        blocks.iter().enumerate().filter_map(change).collect()
    }

    #[test]
    fn a_turret_changes_at_the_call_whatever_the_offset() {
        let blocks = ["N10 T0101", "G1 X2.", "t303m8", "G0T1212", "T020202", "T7"];
        let expected = [(0, 1), (2, 3), (3, 12), (4, 2), (5, 7)];
        assert_eq!(changes(&blocks, false), expected);
    }

    #[test]
    fn a_changer_waits_for_its_m6() {
        let blocks = ["T1 M06", "T2", "G1 X5 M60", "m6", "M6T103", "T4 M61"];
        assert_eq!(changes(&blocks, false), [(0, 1), (3, 2), (4, 103)]);
        assert_eq!(changes(&["T5", "G0 X0", "M6"], true), [(2, 5)]);
    }

    #[test]
    fn comments_and_names_call_no_tool() {
        let blocks = ["(T2 M6 Ø8)", "G1 ; T3", "<T4-OP2>", "REPEAT5", "MSG \"T6\""];
        assert_eq!(changes(&blocks, false), []);
        assert_eq!(changes(&["(ROUGH T9) T0202"], false), [(0, 2)]);
    }
}
