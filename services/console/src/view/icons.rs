//! A shape for each state.

use maud::{Html, Output, ToHtml, html};

use crate::condition::Condition;

pub const MARK: Html = Html::from_already_escaped_const(super::ICON);

#[derive(Clone, Copy)]
pub enum Icon {
    Dead,
    Alarm,
    Known,
    Blind,
    Unsure,
    Watching,
    Off,
}

impl From<Condition> for Icon {
    fn from(condition: Condition) -> Self {
        match condition {
            Condition::Dead => Self::Dead,
            Condition::Alarm => Self::Alarm,
            Condition::Known => Self::Known,
            Condition::Blind => Self::Blind,
            Condition::Unsure => Self::Unsure,
            Condition::Watching => Self::Watching,
            Condition::Off => Self::Off,
        }
    }
}

impl ToHtml for Icon {
    fn append_html_to(&self, output: &mut Output) {
        const TRIANGLE: &str = "M12 3 22 20.5H2Z";
        const CIRCLE: &str = "M12 2.5a9.5 9.5 0 1 0 0 19 9.5 9.5 0 0 0 0-19Z";
        const BANG: &str = "M12 9.5v4.5M12 17.3v.1";
        let (name, shape, sign) = match self {
            Self::Dead => ("dead", "M3.5 3.5h17v17h-17Z", "m8.5 8.5 7 7m0-7-7 7"),
            Self::Alarm => ("alarm", TRIANGLE, BANG),
            Self::Known => ("known", TRIANGLE, BANG),
            Self::Blind => ("blind", CIRCLE, "m5.5 18.5 13-13"),
            Self::Unsure => (
                "unsure",
                "M12 1.5 22.5 12 12 22.5 1.5 12Z",
                "M9.8 9.8a2.2 2.2 0 1 1 3.3 1.9c-.7.4-1.1.8-1.1 1.5M12 16.3v.1",
            ),
            Self::Watching => ("watching", CIRCLE, "m7.5 12.3 3.2 3.2 5.8-6.5"),
            Self::Off => ("off", CIRCLE, "M8 12h8"),
        };
        output.push(html! {
            svg class={ "icon is-" (name) } viewBox="0 0 24 24" aria-hidden="true" {
                path.shape d=(shape) {} path.sign d=(sign) {}
            }
        });
    }
}
