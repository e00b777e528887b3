//! A TOML file that is read table by table, and that collects mistakes instead of stopping at one.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::slips;

/// All that is wrong with a file, a line each.
#[derive(Debug)]
pub struct Mistakes(Vec<String>);

impl fmt::Display for Mistakes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for Mistakes {}

pub struct Document<'a> {
    file: &'a Path,
    text: &'a str,
    root: DeTable<'a>,
    /// Each with its place in the text.
    mistakes: Vec<(usize, String)>,
}

impl<'a> Document<'a> {
    /// Hands the file to `read`, and gives its result if no mistake was found.
    pub fn load<T>(
        file: &Path,
        read: impl FnOnce(&mut Document<'_>) -> Option<T>,
    ) -> Result<T, Mistakes> {
        let name = file.display();
        let bytes = std::fs::read(file).map_err(|e| Mistakes(vec![format!("{name}: {e}")]))?;
        let (text, _, garbled) = encoding_rs::UTF_8.decode(&bytes);
        if garbled {
            let before = text.split(char::REPLACEMENT_CHARACTER).next();
            let line = before.unwrap_or_default().split('\n').count();
            return Err(Mistakes(vec![format!(
                "{name}:{line}: save this file as UTF-8"
            )]));
        }
        let (root, errors) = DeTable::parse_recoverable(&text);
        let mut document = Document {
            file,
            text: &text,
            root: root.into_inner(),
            mistakes: Vec::new(),
        };
        for error in &errors {
            let at = error.span().map_or(0, |span| span.start);
            let advice = slips::advice(&text, at).map(|advice| format!("; {advice}"));
            document.note(
                at,
                &[],
                error.message().to_owned() + &advice.unwrap_or_default(),
            );
        }
        for at in document
            .root
            .values()
            .flat_map(slips::escapes)
            .collect::<Vec<_>>()
        {
            document.note(at, &[], slips::BACKSLASH);
        }
        let result = if document.mistakes.is_empty() {
            read(&mut document)
        } else {
            None
        };
        document.mistakes.sort();
        document.mistakes.dedup();
        let mistakes: Vec<_> = document
            .mistakes
            .into_iter()
            .map(|(_, line)| line)
            .collect();
        result
            .filter(|_| mistakes.is_empty())
            .ok_or(Mistakes(mistakes))
    }

    /// Paths in a file are relative to its folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }

    /// The keys of the table at `path`.
    pub fn keys(&self, path: &[&str]) -> Vec<String> {
        let keys = self.find(path).1.into_iter().flat_map(|table| table.keys());
        keys.map(|key| key.get_ref().to_string()).collect()
    }

    /// Reads the table at `path`, or an empty one if there is none, less the keys in `others`.
    ///
    /// A faulty key is noted and left out, so the result may be there although a mistake was found.
    pub fn read<T: DeserializeOwned>(&mut self, path: &[&str], others: &[&str]) -> Option<T> {
        let (start, table) = self.find(path);
        let Some(mut table) = table.cloned() else {
            self.mistake(path, "must be a table");
            return None;
        };
        for key in others {
            table.remove(*key);
        }
        let mut removed = Vec::new();
        loop {
            let whole = Spanned::new(start..start, table.clone());
            let error = match T::deserialize(Deserializer::from(whole)) {
                Ok(value) => return Some(value),
                Err(error) => error,
            };
            let span = error.span().unwrap_or(start..start);
            let inner = if span.is_empty() {
                Vec::new()
            } else {
                remove_at(&mut table, span.start)
            };
            let mut message = error.message().replace(" field ", " key ");
            if message.starts_with("unknown key") && inner.len() == 1 {
                message.extend(others.iter().map(|key| format!(", `{key}`")));
            }
            // A key that was just reported as faulty is not missing.
            if !removed.contains(&message) {
                let inner = inner.iter().map(String::as_str);
                let whole_path: Vec<_> = path.iter().copied().chain(inner).collect();
                self.note(span.start, &whole_path, message);
            }
            removed.push(format!("missing key `{}`", inner.last()?));
        }
    }

    /// Notes a mistake at the key `path`, or at the nearest table above it that the file has.
    pub fn mistake(&mut self, path: &[&str], message: impl fmt::Display) {
        self.note(self.find(path).0, path, message);
    }

    /// Notes the mistake, if there is one.
    pub fn check<T>(&mut self, path: &[&str], result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|message| self.mistake(path, message)).ok()
    }

    fn note(&mut self, at: usize, path: &[&str], message: impl fmt::Display) {
        let line = 1 + self
            .text
            .bytes()
            .take(at)
            .filter(|byte| *byte == b'\n')
            .count();
        let place = format!("{}:{line}", self.file.display());
        let text = match path {
            [] => format!("{place}: {message}"),
            _ => format!("{place}: {}: {message}", path.join(".")),
        };
        self.mistakes.push((at, text));
    }

    /// Where the key is, and its table: `None` if it is some other value.
    fn find(&self, path: &[&str]) -> (usize, Option<&DeTable<'a>>) {
        static EMPTY: std::sync::LazyLock<DeTable<'static>> =
            std::sync::LazyLock::new(DeTable::new);
        let (mut at, mut table) = (0, Some(&self.root));
        for key in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*key)) else {
                return (at, table.map(|_| &*EMPTY));
            };
            (at, table) = (key.span().start, value.get_ref().as_table());
        }
        (at, table)
    }
}

/// Removes the innermost entry that covers a place in the text, and gives its path.
fn remove_at(table: &mut DeTable<'_>, at: usize) -> Vec<String> {
    for (key, value) in table.iter_mut() {
        if let DeValue::Table(inner) = value.get_mut() {
            let path = remove_at(inner, at);
            if !path.is_empty() {
                return [vec![key.get_ref().to_string()], path].concat();
            }
        }
    }
    // The tables of an array have spans of their own, outside that of the array.
    fn covers(value: &Spanned<DeValue<'_>>, at: usize) -> bool {
        value.span().contains(&at)
            || match value.get_ref() {
                DeValue::Array(items) => items.iter().any(|item| covers(item, at)),
                DeValue::Table(table) => table
                    .iter()
                    .any(|(key, value)| key.span().contains(&at) || covers(value, at)),
                _ => false,
            }
    }
    let found = table
        .iter()
        .find(|(key, value)| key.span().contains(&at) || covers(value, at));
    let key = found.map(|(key, _)| key.get_ref().to_string());
    key.inspect(|key| drop(table.remove(key.as_str())))
        .into_iter()
        .collect()
}
