//! Tells the main program from the subprograms and macros that a control names while it runs them.

use serde::{Deserialize, Serialize};

const NAME_CHARACTERS: usize = 64;
const MAX_SUBPROGRAMS: usize = 32;
/// A program that is left for more tool changes than this has not called the next one.
const LONGEST_CALL: u32 = 8;
/// A control that reports resets is taken to go on doing so for this many tool changes.
pub const MARKED_FOR: u32 = 200;

pub fn program_name(text: &str) -> String {
    let name = text.trim().trim_start_matches('<').trim_end_matches('>');
    name.chars().take(NAME_CHARACTERS).collect()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Naming {
    pub main: Option<String>,
    /// The program before, and the tool changes since.
    caller: Option<(String, u32)>,
    subprograms: Vec<String>,
    /// For this many more tool changes, only a reset brings another program.
    marked: u32,
    /// The last row was one of a reset.
    was_reset: bool,
}

impl Naming {
    pub fn tool_changed(&mut self) {
        self.marked = self.marked.saturating_sub(1);
        if let Some((_, changes)) = &mut self.caller {
            *changes += 1;
        }
    }

    /// Takes the name that the control shows.
    pub fn take(&mut self, name: &str, is_reset: bool) {
        let is_starting = std::mem::replace(&mut self.was_reset, is_reset) && !is_reset;
        if is_reset {
            self.marked = MARKED_FOR;
        }
        if self.main.as_deref() == Some(name) {
            if is_reset {
                self.caller = None;
            }
            return;
        }
        let is_subprogram = self.subprograms.iter().any(|known| known == name);
        let is_called = self.marked > 0 && !is_starting && self.main.is_some();
        if is_reset {
            (self.main, self.caller) = (Some(name.into()), None);
        } else if is_called {
            self.note_subprogram(name.into());
        } else if !is_subprogram {
            let left = self.main.replace(name.into());
            match (self.caller.take(), left) {
                (Some((caller, ..=LONGEST_CALL)), Some(left)) if caller == name => {
                    self.note_subprogram(left);
                }
                (_, left) => self.caller = left.map(|left| (left, 0)),
            }
        }
    }

    fn note_subprogram(&mut self, name: String) {
        if !self.subprograms.contains(&name) {
            self.subprograms.truncate(MAX_SUBPROGRAMS - 1);
            self.subprograms.insert(0, name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that ends in `!` is shown during a reset.
    fn mains(names: &str) -> String {
        let mut naming = Naming::default();
        let main = |name: &str| {
            naming.take(name.trim_end_matches('!'), name.ends_with('!'));
            naming.main.clone().unwrap()
        };
        names.split(' ').map(main).collect()
    }

    #[test]
    fn only_a_reset_brings_another_program_where_resets_are_told() {
        assert_eq!(
            mains("A! A s A t A A! s A B! B s B! C s"),
            "AAAAAAAAABBBBCC"
        );
    }

    #[test]
    fn a_program_that_returns_to_its_caller_is_a_subprogram_from_then_on() {
        assert_eq!(mains("A s A s A B s B"), "AsAAABBB");
    }
}
