//! MQTT topics: `takt/v1/{site}/{asset}/{channel}`.

/// The part of a topic after the asset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel<'a> {
    Readings(&'a str),
    Stored(&'a str),
    Tags,
    Verdicts(&'a str),
    Advice(&'a str),
    Setpoints(&'a str),
    Applied(&'a str),
    Commands,
    Status,
}

impl<'a> Channel<'a> {
    /// The level after the asset.
    pub fn kind(self) -> &'static str {
        self.levels().0
    }

    fn levels(self) -> (&'static str, Option<&'a str>) {
        match self {
            Self::Readings(source) => ("readings", Some(source)),
            Self::Stored(source) => ("stored", Some(source)),
            Self::Tags => ("tags", None),
            Self::Verdicts(job) => ("verdicts", Some(job)),
            Self::Advice(name) => ("advice", Some(name)),
            Self::Setpoints(name) => ("setpoints", Some(name)),
            Self::Applied(name) => ("applied", Some(name)),
            Self::Commands => ("commands", None),
            Self::Status => ("status", None),
        }
    }

    /// The whole topic. `+` as the asset or the name makes it a filter.
    pub fn of(self, site: &str, asset: &str) -> String {
        match self.levels() {
            (kind, Some(name)) => format!("takt/v1/{site}/{asset}/{kind}/{name}"),
            (kind, None) => format!("takt/v1/{site}/{asset}/{kind}"),
        }
    }

    /// The asset and the channel of a topic.
    pub fn parse(topic: &'a str) -> Option<(&'a str, Self)> {
        let mut levels = topic.strip_prefix("takt/v1/")?.splitn(4, '/').skip(1);
        let asset = levels.next()?;
        let channel = match (levels.next()?, levels.next()) {
            ("readings", Some(source)) => Self::Readings(source),
            ("stored", Some(source)) => Self::Stored(source),
            ("tags", None) => Self::Tags,
            ("verdicts", Some(job)) => Self::Verdicts(job),
            ("advice", Some(name)) => Self::Advice(name),
            ("setpoints", Some(name)) => Self::Setpoints(name),
            ("applied", Some(name)) => Self::Applied(name),
            ("commands", None) => Self::Commands,
            ("status", None) => Self::Status,
            _ => return None,
        };
        Some((asset, channel))
    }
}

/// Checks that a name can stand as one level of a topic.
pub fn check_level(name: &str) -> Result<(), String> {
    let unfit = |c: char| c.is_control() || matches!(c, '/' | '+' | '#');
    if name.is_empty() || name.len() > 128 || name.contains(unfit) {
        let name = format!("{name:.140}");
        return Err(format!(
            "{name:?} cannot be part of an MQTT topic: use 1 to 128 bytes without /, + or #"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Channel::*;
    use super::*;

    #[test]
    fn every_topic_parses_back_to_its_channel() {
        let named = [Readings, Stored, Verdicts, Advice, Setpoints, Applied].map(|of| of("x"));
        for channel in named.into_iter().chain([Tags, Commands, Status]) {
            let topic = channel.of("north", "车床1");
            assert_eq!(Channel::parse(&topic), Some(("车床1", channel)));
        }
        assert_eq!(Channel::parse("takt/v1/north/lathe1/tags/more"), None);
    }

    #[test]
    fn a_name_cannot_smuggle_in_a_wildcard_or_a_level() {
        for name in ["", "a/b", "+", "a#", "a\0"] {
            assert!(check_level(name).is_err(), "{name:?}");
        }
    }
}
