//! `takt-edge probe`: looks at a device, for commissioning. It never writes to one.

use anyhow::{Context, bail};
use serde::de::DeserializeOwned;
use url::Url;

use crate::sources::{dp5, focas, shdr};

use crate::sources::opcua;

/// What was found, as comments, and then settings to paste: the whole is a valid `edge.toml`.
pub(crate) struct Found {
    pub facts: Vec<String>,
    /// The adapter's key in a source's table, such as `focas`.
    pub adapter: &'static str,
    /// The keys of the adapter's table.
    pub settings: toml::Table,
}

impl std::fmt::Display for Found {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for fact in &self.facts {
            // A device's text must neither end the comment nor reach the terminal as a command.
            writeln!(out, "# {}", fact.replace(char::is_control, " "))?;
        }
        let mut source = toml::toml! { asset = "machine1" };
        source.insert(self.adapter.into(), self.settings.clone().into());
        let file = toml::toml! { [sources] machine1 = source };
        write!(out, "\n{file:#}")
    }
}

/// An adapter's keys as a URL gives them: `host`, `port`, and those of its query.
pub(crate) struct Place {
    pub keys: toml::Table,
}

impl Place {
    fn of(url: &Url) -> anyhow::Result<Self> {
        let host = url.host_str().context("it names no host")?;
        let mut keys = toml::Table::new();
        keys.insert("host".into(), host.trim_matches(['[', ']']).into());
        keys.extend(
            url.port()
                .map(|port| ("port".into(), i32::from(port).into())),
        );
        for (key, value) in url.query_pairs() {
            anyhow::ensure!(
                key == "library",
                "only `library` may follow the question mark"
            );
            keys.insert(key.into(), value.as_ref().into());
        }
        Ok(Self { keys })
    }

    pub fn settings<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        Ok(self.keys.clone().try_into()?)
    }
}

/// Blocks for a few seconds, and gives the text to print.
pub fn probe(address: &str, options: &opcua::Options) -> anyhow::Result<String> {
    const SCHEMES: &str = "opc.tcp://, focas://, shdr:// or dp5://";
    let url = Url::parse(address)
        .with_context(|| format!("{address:?} is not a URL that begins with {SCHEMES}"))?;
    let found = match url.scheme() {
        _ if url.password().is_some() => bail!("the URL must hold no password"),
        "opc.tcp" => opcua::probe(&url, options),
        "focas" => Place::of(&url).and_then(focas::probe),
        "shdr" => Place::of(&url).and_then(shdr::probe),
        "dp5" => Place::of(&url).and_then(dp5::probe),
        _ => bail!("{address:?} does not begin with {SCHEMES}"),
    };
    Ok(found.with_context(|| url.to_string())?.to_string())
}
