//! `takt user`: the console's logins and tokens.

use std::path::PathBuf;

use anyhow::anyhow;
use takt_console::users::{Kind, Users};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    /// The settings file, which names the users' file
    #[arg(long, global = true, value_name = "FILE", default_value = "plant.toml")]
    config: PathBuf,
    /// The users' file itself, as for a Kubernetes Secret
    #[arg(long, global = true, value_name = "FILE")]
    file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a login or a token, and print its secret once
    Add {
        /// Changes are recorded under this name
        name: String,
        /// A token, for a script or a wall screen, in place of a password
        #[arg(long)]
        token: bool,
        /// Take the password from standard input, in place of making one
        #[arg(long, conflicts_with = "token")]
        password_stdin: bool,
        /// It may look, but not change anything
        #[arg(long)]
        read_only: bool,
    },
    /// List the logins and tokens
    List,
    /// Remove a login or a token, which ends its sessions
    Remove {
        /// As `takt user list` shows it
        name: String,
    },
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let file = match &options.file {
        Some(file) => file.clone(),
        None => {
            crate::Config {
                file: options.config.clone(),
            }
            .without_models()?
            .console
            .users_file
        }
    };
    let failed = |why: String| anyhow!(why);
    let mut users = Users::read(&file).map_err(failed)?;
    match &options.action {
        Action::Add {
            name,
            token,
            password_stdin,
            read_only,
        } => {
            let kind = if *token { Kind::Token } else { Kind::Password };
            let secret = match password_stdin {
                true => std::io::stdin()
                    .lines()
                    .next()
                    .unwrap_or(Ok(String::new()))?,
                false => kind.new_secret(),
            };
            users.add(name, kind, &secret, *read_only).map_err(failed)?;
            users.write(&file).map_err(failed)?;
            eprintln!("Added {name} to {}.", file.display());
            if !password_stdin {
                eprintln!("{}", instructions(kind));
                println!("{secret}");
            }
        }
        Action::List => {
            for (name, user) in users.iter() {
                let kind = if user.kind == Kind::Token {
                    "token"
                } else {
                    "password"
                };
                let right = if user.read_only {
                    "looks"
                } else {
                    "looks and changes"
                };
                println!("{name}\t{kind}\t{right}");
            }
        }
        Action::Remove { name } => {
            users.remove(name).map_err(failed)?;
            users.write(&file).map_err(failed)?;
            eprintln!("Removed {name} from {}.", file.display());
        }
    }
    Ok(())
}

fn instructions(kind: Kind) -> &'static str {
    match kind {
        Kind::Password => "The password is shown only now:",
        Kind::Token => {
            "Send the token as `Authorization: Bearer TOKEN`, or open /login?token=TOKEN on the \
             console. It is shown only now:"
        }
    }
}
