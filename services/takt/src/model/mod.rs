//! `takt model`: the stored models, and which of them runs where.

mod change;
mod show;
mod watch;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use takt_model::Folder;
use takt_registry::{Ledger, Registry};
use takt_settings::{Location, Plant};
use takt_stage::Library;
use takt_wire::JobSetup;

use change::Wish;

/// As for any other file that Takt reads.
const MAX_NETWORK_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(
    after_help = "A MODEL is a folder, or a stored version or its first digits.\n\nExamples:\n  \
        takt model shadow lathe1 models/lathe1-new\n  takt model promote lathe1\n  \
        takt model rollback lathe1 --comment \"it holds on T3\""
)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what each job is to run, the stored models, and the latest changes
    List {
        /// Only this asset, with all its changes
        asset: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        config: crate::Config,
    },
    /// Check a model, and show its figures and files
    Show {
        /// A folder or a version
        model: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        config: crate::Config,
    },
    /// Check a model folder or an ONNX file, store it, and print its version
    Import {
        /// A folder that `takt train` wrote, or an ONNX file
        path: PathBuf,
        /// For an ONNX file: the model whose network it replaces
        #[arg(long, value_name = "MODEL")]
        base: Option<String>,
        #[command(flatten)]
        config: crate::Config,
    },
    /// Run a candidate beside the live model; its verdicts are only archived
    Shadow {
        #[command(flatten)]
        options: change::Options,
        /// A folder or a version
        #[arg(required_unless_present = "stop")]
        model: Option<String>,
        /// End the candidate's run
        #[arg(long, conflicts_with = "model")]
        stop: bool,
    },
    /// Make a model the live one, between two operations
    Promote {
        #[command(flatten)]
        options: change::Options,
        /// A folder or a version. Left out, the candidate
        model: Option<String>,
    },
    /// Return to the model before the last promotion
    Rollback {
        #[command(flatten)]
        options: change::Options,
    },
}

/// A checked settings file, with its model store.
struct Site {
    plant: Plant,
    library: Library,
    registry: Registry,
}

impl Site {
    fn open(config: &crate::Config) -> anyhow::Result<Self> {
        let (plant, library) = takt_stage::load_plant(&config.file)?;
        Ok(Self {
            registry: Registry::open(&plant)?,
            plant,
            library,
        })
    }

    /// As the settings file has them.
    fn jobs(&self, asset: &str) -> anyhow::Result<&[JobSetup]> {
        let Some(settings) = self.plant.assets.get(asset) else {
            let known = Vec::from_iter(self.plant.assets.keys().map(String::as_str));
            bail!(
                "the settings have no asset {asset:?}, only {}",
                known.join(", ")
            );
        };
        Ok(&settings.setup.jobs)
    }

    /// A model of the settings file is known by its version before it has been stored.
    fn find(&self, name: &str) -> anyhow::Result<Folder> {
        let mut filed = self.plant.assets.values().flat_map(|it| &it.setup.jobs);
        let found = match filed.find(|setup| setup.version() == Some(name)) {
            Some(setup) => self.library.folder(setup),
            None => self.library.find(name),
        };
        found.map_err(|why| anyhow!(why))
    }
}

/// The ledger, if it can be read without connecting. Else an empty one.
pub fn ledger_at_hand(plant: &Plant) -> anyhow::Result<Ledger> {
    Ok(match &plant.archive.store {
        Location::Folder(folder) if folder.is_dir() => Registry::open(plant)?.history()?,
        _ => Ledger::default(),
    })
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let text = match &options.command {
        Command::List {
            asset,
            json,
            config,
        } => show::list(&Site::open(config)?, asset.as_deref(), *json)?,
        Command::Show { model, json, .. } if Path::new(model).exists() => {
            show::model(&Folder::open(Path::new(model))?, None, *json)?
        }
        Command::Show {
            model,
            json,
            config,
        } => {
            let site = Site::open(config)?;
            show::model(&site.find(model)?, Some(&site.registry.history()?), *json)?
        }
        Command::Import { path, base, config } => {
            import(&Site::open(config)?, path, base.as_deref())?
        }
        Command::Shadow { options, model, .. } => {
            change::run(options, model.as_deref().map_or(Wish::Stop, Wish::Shadow))?
        }
        Command::Promote { options, model } => {
            change::run(options, Wish::Promote(model.as_deref()))?
        }
        Command::Rollback { options } => change::run(options, Wish::Rollback)?,
    };
    Ok(writeln!(stdout(), "{}", text.trim_end())?)
}

fn import(site: &Site, path: &Path, base: Option<&str>) -> anyhow::Result<String> {
    let shown = path.display();
    let found = std::fs::metadata(path).with_context(|| shown.to_string())?;
    let folder = match (found.is_dir(), base) {
        (true, None) => Folder::open(path)?,
        (true, Some(_)) => bail!("{shown} is a folder, and --base is for an ONNX file"),
        (false, None) => bail!(
            "{shown} is no folder; for an ONNX file, name the model whose network it replaces with --base"
        ),
        (false, Some(base)) => {
            ensure!(
                found.len() <= MAX_NETWORK_BYTES,
                "{shown} is larger than 1 GiB"
            );
            let onnx = std::fs::read(path).with_context(|| shown.to_string())?;
            site.find(base)?.with_network(onnx)?
        }
    };
    (site.library.admit(&folder)).map_err(|why| anyhow!("{shown} is refused: {why}"))?;
    site.registry.keep(&folder)?;
    Ok(folder.version().into())
}
