//! `takt demo`: simulated machines, takt-edge, a broker and all services in one process.
//!
//! Nothing is staged. The story is what the machines report and what an MQTT client hears.

mod analyser;
mod gearbox;
mod lathe;
mod maker;
mod mill;
mod opcua;
mod scene;

use std::io::IsTerminal;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use takt_console::Console;
use takt_console::users::{Kind, Users};
use takt_edge::{Edge, Source};
use takt_mqtt::{Event, Session, Subscription};
use takt_settings::Broker;
use takt_telemetry::{Health, clock};
use takt_wire::time;
use takt_wire::topic::Channel;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::scene::{Happening, Scene, Witness};

const SITE: &str = "demo";
const STORY_S: u32 = 30;

#[derive(clap::Args)]
pub struct Options {
    /// Only write the simulated history, its models and a plant.toml into this folder
    #[arg(long, value_name = "FOLDER")]
    prepare: Option<PathBuf>,
    /// Serve HTTP here, for Prometheus to scrape. Left out, on any free port of this machine
    #[arg(long, value_name = "ADDRESS")]
    http: Option<std::net::SocketAddr>,
    /// How long the plant runs. Left out, its story is told for 30 s, and on a terminal it then runs until Ctrl-C
    #[arg(long, value_name = "N")]
    seconds: Option<u32>,
}

fn scenes() -> Vec<Box<dyn Scene>> {
    vec![
        Box::new(lathe::Story::default()),
        Box::new(maker::Story::default()),
        Box::new(mill::Story::default()),
        Box::new(gearbox::Story::default()),
        Box::new(analyser::Story::default()),
    ]
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let scratch = tempfile::Builder::new().prefix("takt-demo").tempdir()?;
    let folder = options.prepare.as_deref().unwrap_or(scratch.path());
    let config = folder.join("plant.toml");
    ensure!(!config.exists(), "{} exists already", config.display());
    std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let mut scenes = scenes();
    println!("Takt demo. Every machine is simulated; the rest is Takt as it runs in a plant.");
    println!("Training a model for each machine on simulated history ...");
    let sections = std::thread::scope(|scope| {
        let training: Vec<_> = scenes
            .iter()
            .map(|scene| scope.spawn(move || scene.prepare(folder)))
            .collect();
        let finish = |thread: std::thread::ScopedJoinHandle<_>| {
            thread.join().ok().context("training failed")?
        };
        training
            .into_iter()
            .map(finish)
            .collect::<anyhow::Result<Vec<String>>>()
    })?;
    std::fs::write(
        &config,
        format!("site = \"{SITE}\"\n{}", sections.join("\n")),
    )?;
    if options.prepare.is_some() {
        println!("The settings are in {}.", config.display());
        return Ok(());
    }
    crate::block_on(play(&mut scenes, &config, options))
}

/// Makes a token for the console, and gives the path that logs in with it.
fn login(users_file: &Path) -> Result<String, String> {
    let (mut users, token) = (Users::default(), Kind::Token.new_secret());
    users.add(SITE, Kind::Token, &token, false)?;
    users.write(users_file)?;
    Ok(format!("/login?token={token}"))
}

async fn play(
    scenes: &mut [Box<dyn Scene>],
    config: &Path,
    options: &Options,
) -> anyhow::Result<()> {
    let (mut plant, library) = takt_stage::load_plant(config)?;
    let (health, interrupted) = (Health::default(), CancellationToken::new());
    takt_telemetry::stop_on_signal(interrupted.clone())?;
    let any_port = (Ipv4Addr::LOCALHOST, 0).into();
    plant.broker = takt_bridge::embedded::start(any_port, None).await?;
    takt_telemetry::metrics::name_site(SITE);
    let http = options.http.unwrap_or(any_port);
    let console = Console::new(&plant, http);
    let http = takt_telemetry::serve_with(http, health.clone(), console.routes()).await?;
    let login = login(&plant.console.users_file).map_err(anyhow::Error::msg)?;
    println!("Open the console at http://{http}{login}");
    println!(
        "MQTT is at {}:{}, under takt/v1/{SITE}/. Metrics are at http://{http}/metrics.\n",
        plant.broker.host, plant.broker.port
    );

    let (witness, mut happenings) = mpsc::channel(1024);
    let source = |scene: &dyn Scene| {
        let witness = Witness::new(scene.asset(), witness.clone());
        let (name, asset) = (scene.asset().into(), scene.asset().into());
        Ok(Source {
            name,
            asset,
            device: scene.device(witness)?,
        })
    };
    let edge = Edge {
        site: SITE.into(),
        data_dir: plant.data_dir.clone(),
        spool_bytes: plant.journal_bytes,
        broker: plant.broker.clone(),
        http: None,
        sources: scenes
            .iter()
            .map(|scene| source(&**scene))
            .collect::<anyhow::Result<_>>()?,
    };
    let listener = tokio::spawn(listen(plant.broker.clone(), witness));
    let (stop_edge, stop) = (CancellationToken::new(), CancellationToken::new());
    let services = tokio::spawn(crate::serve::supervise(
        plant,
        library,
        None,
        Some(console),
        health.vital("log"),
        health.clone(),
        stop.clone(),
    ));
    let edge = tokio::spawn(takt_edge::run(edge, health, stop_edge.clone()));

    let start_ns = clock();
    let story = async {
        while let Some((asset, happening)) = happenings.recv().await {
            let scene = scenes.iter_mut().find(|scene| scene.asset() == asset);
            if let Some(line) = scene.and_then(|scene| scene.tell(happening)) {
                println!(
                    "{:6.2} s  {asset:<10} {line}",
                    time::to_seconds(clock() - start_ns)
                );
            }
        }
    };
    let length = Duration::from_secs(options.seconds.unwrap_or(STORY_S).into());
    interrupted
        .run_until_cancelled(tokio::time::timeout(length, story))
        .await;
    println!();
    for scene in scenes {
        println!("{}: {}", scene.asset(), scene.ending());
    }
    if options.seconds.is_none() && std::io::stdout().is_terminal() && !interrupted.is_cancelled() {
        println!("\nThe plant runs on until Ctrl-C. Its console is at http://{http}{login}");
        interrupted.cancelled().await;
    }
    stop_edge.cancel();
    edge.await??;
    stop.cancel();
    services.await??;
    if listener.is_finished() {
        listener.await??;
    }
    Ok(())
}

/// Subscribes as a control system would.
async fn listen(
    broker: Broker,
    happenings: mpsc::Sender<(String, Happening)>,
) -> anyhow::Result<()> {
    let channels = [Channel::Setpoints("+"), Channel::Verdicts("+")];
    let subscriptions = channels.map(|channel| (channel.of(SITE, "+"), Subscription::Lossy));
    let (_sender, mut receiver) =
        takt_mqtt::connect(&broker, &Session::passing("demo", subscriptions.into())).await?;
    loop {
        let Event::Message(message) = receiver.next().await? else {
            continue;
        };
        let (asset, happening) = match Channel::parse(&message.topic) {
            Some((asset, Channel::Verdicts(_))) => (
                asset,
                serde_json::from_slice(&message.payload).map(Happening::Verdict),
            ),
            Some((asset, _)) => (
                asset,
                serde_json::from_slice(&message.payload).map(Happening::Setpoint),
            ),
            None => continue,
        };
        let _ = happenings.try_send((asset.into(), happening?));
    }
}
