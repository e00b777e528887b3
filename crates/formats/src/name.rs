//! Column names, as people write them.

use unicode_normalization::UnicodeNormalization;

use crate::error::quoted;

const MAX_LISTED: usize = 40;

/// A name without what people vary freely: letter case, spaces and underscores.
pub(crate) fn fold(name: &str) -> String {
    caseless(name).replace([' ', '_'], "")
}

/// A text in lower case, with one spelling for accents and for full-width letters.
pub(crate) fn caseless(text: &str) -> String {
    text.nfkc().flat_map(char::to_lowercase).collect()
}

/// Splits `Load [%]` or `Load (%)` into the name and the unit.
pub(crate) fn split_unit(name: &str) -> (&str, Option<&str>) {
    name.strip_suffix([']', ')', '）'])
        .and_then(|open| open.rsplit_once(['[', '(', '（']))
        .map_or((name, None), |(name, unit)| {
            (name.trim(), Some(unit.trim()))
        })
}

/// Whether `name` is `wanted`, in any spelling that [`find`] forgives.
pub(crate) fn answers_to(name: &str, wanted: &str) -> bool {
    let wanted = fold(wanted);
    fold(name) == wanted || fold(split_unit(name).0) == wanted
}

/// The place of the one name that is `wanted`. The exact spelling goes first.
pub(crate) fn find<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Result<usize, String> {
    if let Some(place) = names.clone().position(|name| name == wanted) {
        return Ok(place);
    }
    let places = names.clone().enumerate();
    let alike: Vec<_> = places
        .filter(|(_, name)| answers_to(name, wanted))
        .collect();
    let wanted = quoted(wanted);
    match alike[..] {
        [(place, _)] => Ok(place),
        [] => Err(format!(
            "there is no column {wanted}; there are {}",
            list(names)
        )),
        _ => {
            let alike = list(alike.iter().map(|(_, name)| *name));
            Err(format!(
                "{wanted} could be any of {alike}; spell it exactly"
            ))
        }
    }
}

fn list<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let listed: Vec<_> = names.by_ref().take(MAX_LISTED).map(quoted).collect();
    match names.count() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}
