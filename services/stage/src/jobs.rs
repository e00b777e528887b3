//! Every job. A new one is a crate and a line here.

use crate::Kind;

pub const ALL: &[Kind] = &[
    Kind::of::<takt_breakage::Breakage>(),
    Kind::of::<takt_control::Control>(),
    Kind::of::<takt_debris::Debris>(),
    Kind::of::<takt_element::Element>(),
    Kind::of::<takt_wear::Wear>(),
];

pub fn named(name: &str) -> Result<&'static Kind, String> {
    let unknown = || format!("this release has no job named {name:?}");
    ALL.iter()
        .find(|kind| kind.name == name)
        .ok_or_else(unknown)
}

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|kind| kind.name).collect()
}
