//! Browses a server, and watches its variables for a moment.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use opcua::client::Session;
use opcua::types::{
    BrowseDescription, BrowseDirection, BrowseResultMask, DataValue, NodeClass, NodeId, ObjectId,
    ReferenceDescription, ReferenceTypeId, UserTokenType, VariableTypeId,
};
use url::Url;

use super::link::{self, Link, Security, Server};
use super::readings::{Clock, Kind, Node, Plan};
use super::value::Cell;
use super::{Address, settings, subscription};
use crate::probe::Found;

const PASSWORD_ENV: &str = "TAKT_OPCUA_PASSWORD";
const MAX_VARIABLES: usize = 200;
const MAX_OBJECTS: usize = 30;
const MAX_REFERENCES: u32 = 1000;
const BROWSING: Duration = Duration::from_secs(10);
const WATCHING: Duration = Duration::from_secs(2);
const NAME_CHARS: usize = 48;

#[derive(clap::Args)]
#[command(next_help_heading = "OPC UA")]
pub struct Options {
    /// Log in as this user, with the password in TAKT_OPCUA_PASSWORD
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// By default the best that the server offers, or none where that is enough to look
    #[arg(long)]
    security: Option<Security>,
    /// The folder of certificates
    #[arg(long, value_name = "FOLDER", default_value_os_t = settings::pki_dir())]
    pki_dir: PathBuf,
    /// List the variables below this node, in place of all
    #[arg(long, value_name = "NODE", value_parser = |text: &str| Address::try_from(text.to_owned()))]
    below: Option<Address>,
}

pub(crate) fn probe(url: &Url, options: &Options) -> anyhow::Result<Found> {
    Server::check_url(url.as_str())?;
    let password = || std::env::var(PASSWORD_ENV).context(PASSWORD_ENV);
    let login = |name| password().map(|password| (name, password));
    let mut server = Server {
        url: url.to_string(),
        security: Security::None,
        pki_dir: options.pki_dir.clone(),
        login: options.username.clone().map(login).transpose()?,
    };
    let offered = server.endpoints()?;
    let mut levels = [Security::Encrypt, Security::Sign].into_iter();
    let best = levels.find(|level| level.choose(&offered).is_some());
    let advised = options.security.or(best).unwrap_or(Security::None);
    let open = Security::None.choose(&offered);
    let open = open.and_then(|endpoint| endpoint.find_policy(UserTokenType::Anonymous));
    if open.is_none() || options.security.is_some() || server.login.is_some() {
        server.security = advised;
    }
    ensure!(
        server.login.is_none() || server.security != Security::None || options.security.is_some(),
        "the server offers no security, so the password would be exposed; `--security none` allows that"
    );
    let about = &offered.first().context("it lists no endpoints")?.server;
    let mut facts = vec![
        format!("{} ({})", about.application_name, about.application_uri),
        format!("Security: {}", link::describe(&offered)),
    ];
    if server.security != advised {
        facts.push(
            "This look was unsecured. The settings below need certificates to be trusted.".into(),
        );
    }
    let link = Link::open(&server)?;
    let tags = survey(&link, options.below.as_ref(), &mut facts)?;

    let mut settings = toml::Table::new();
    settings.insert("url".into(), server.url.into());
    settings.insert("security".into(), toml::Value::try_from(advised)?);
    if options.pki_dir != settings::pki_dir() {
        let folder = std::path::absolute(&options.pki_dir)?;
        settings.insert("pki_dir".into(), toml::Value::try_from(folder)?);
    }
    if let Some((name, _)) = server.login {
        settings.insert("username".into(), name.into());
        settings.insert("password_env".into(), PASSWORD_ENV.into());
        if advised == Security::None {
            settings.insert("expose_password".into(), true.into());
        }
    }
    settings.insert("tags".into(), tags.into());
    let adapter = "opcua";
    Ok(Found {
        facts,
        adapter,
        settings,
    })
}

/// Tells of each variable, and gives those that can be read as a `tags` table.
fn survey(
    link: &Link,
    below: Option<&Address>,
    facts: &mut Vec<String>,
) -> anyhow::Result<toml::Table> {
    let Browsed {
        nodes,
        objects,
        complete,
    } = link.runtime.block_on(browse(&link.session, below))?;
    let root = below.map_or("Objects".into(), Address::to_string);
    ensure!(!nodes.is_empty(), "it shows no variables below {root}");
    let plan = Plan {
        nodes,
        period: Duration::from_millis(settings::period_ms().into()),
        clock: Clock::Source,
    };
    let mut notices = subscription::start(link, &plan)?;
    let mut seen: Vec<(usize, Option<DataValue>)> = vec![(0, None); plan.nodes.len()];
    let (started, mut reports) = (Instant::now(), 0);
    while let Some(left) = WATCHING.checked_sub(started.elapsed()) {
        if let Some(notice) = notices.next(link, left)? {
            reports += 1;
            for (at, value) in notice.values {
                seen[at] = (seen[at].0 + usize::from(seen[at].1.is_some()), Some(value));
            }
        }
    }
    let rate = |count: usize| count as f64 / WATCHING.as_secs_f64();
    facts.push(format!(
        "{} variables, sampled every {:?}; {:.1} reports a second came",
        plan.nodes.len(),
        plan.period,
        rate(reports)
    ));
    if !complete {
        facts.push("There are more. Name a part with --below, such as one of these:".into());
        facts.extend(objects.iter().map(|object| format!("  {object}")));
        facts.push("The first variables:".into());
    }
    let mut tags = toml::Table::new();
    for (node, (changes, value)) in plan.nodes.iter().zip(seen) {
        let cell = value
            .as_ref()
            .map_or(Err("no value came".into()), |it| node.cell(it));
        let shown = match &cell {
            Ok(Cell::Number(number)) => number.to_string(),
            Ok(Cell::Text(text)) => format!("\"{text:.NAME_CHARS$}\""),
            Ok(Cell::Array(numbers)) => format!("an array of {}", numbers.len()),
            Err(why) => {
                facts.push(format!(
                    "  {} is left out ({}): {why}",
                    node.name, node.address
                ));
                continue;
            }
        };
        let kind = value.and_then(|value| value.value?.scalar_type_id());
        let kind = kind.map(|kind| kind.to_string()).unwrap_or_default();
        let rate = rate(changes);
        facts.push(format!(
            "  {} = {shown} ({kind}, {rate:.1} changes a second)",
            node.name
        ));
        tags.insert(node.name.clone(), node.address.to_string().into());
    }
    Ok(tags)
}

/// What is not the standard's own, nearest first.
struct Browsed {
    nodes: Vec<Node>,
    objects: Vec<Address>,
    complete: bool,
}

async fn browse(session: &Session, below: Option<&Address>) -> anyhow::Result<Browsed> {
    let namespaces = session.read_namespace_array().await?;
    let root = below.map_or(Ok(ObjectId::ObjectsFolder.into()), |it| {
        it.resolve(&namespaces)
    })?;
    let (mut nodes, mut names, mut met) = (Vec::new(), HashSet::new(), HashSet::new());
    let (mut queue, started, mut complete) = (VecDeque::from([root]), Instant::now(), true);
    let mut objects = Vec::new();
    'all: while let Some(parent) = queue.pop_front() {
        let (children, all) = children(session, parent).await?;
        complete &= all;
        for child in children {
            let id = child.node_id.node_id;
            let property = child.type_definition.node_id == VariableTypeId::PropertyType;
            if id.namespace == 0 || property || !met.insert(id.clone()) {
                continue;
            }
            if nodes.len() == MAX_VARIABLES || started.elapsed() > BROWSING {
                complete = false;
                break 'all;
            }
            if child.node_class == NodeClass::Variable {
                nodes.push(Node {
                    name: tag_name(child.browse_name.name.as_ref(), &mut names),
                    address: Address::of(&id, &namespaces),
                    kind: Kind::Tag,
                });
            } else if objects.len() < MAX_OBJECTS {
                objects.push(Address::of(&id, &namespaces));
            }
            queue.push_back(id);
        }
    }
    Ok(Browsed {
        nodes,
        objects,
        complete,
    })
}

/// Its objects and variables, and whether they are all.
async fn children(
    session: &Session,
    node_id: NodeId,
) -> anyhow::Result<(Vec<ReferenceDescription>, bool)> {
    let asked = [BrowseDescription {
        node_id,
        browse_direction: BrowseDirection::Forward,
        reference_type_id: ReferenceTypeId::HierarchicalReferences.into(),
        include_subtypes: true,
        node_class_mask: NodeClass::Object as u32 | NodeClass::Variable as u32,
        result_mask: BrowseResultMask::All as u32,
    }];
    let found = session.browse(&asked, MAX_REFERENCES, None).await?.pop();
    let found = found.context("the server cannot be browsed")?;
    let all = found.continuation_point.is_null_or_empty();
    Ok((found.references.unwrap_or_default(), all))
}

/// A name that is not yet taken.
fn tag_name(browse_name: &str, taken: &mut HashSet<String>) -> String {
    let plain = |letter: char| {
        if letter.is_alphanumeric() {
            letter
        } else {
            '_'
        }
    };
    let stem: String = browse_name.chars().take(NAME_CHARS).map(plain).collect();
    let numbered = (2..).map(|number| format!("{stem}_{number}"));
    let mut names = std::iter::once(stem.clone()).chain(numbered);
    let free = names.find(|name| !name.is_empty() && taken.insert(name.clone()));
    free.expect("numbers do not run out")
}
