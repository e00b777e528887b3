//! The console: the plant at a glance, each alarm with its evidence, acknowledgements and modes.
//!
//! It keeps no state of its own. What it shows comes from the log and the archive, and a change is
//! a command in the asset's stream, so every replica tells the same story.

mod access;
mod board;
mod changes;
mod condition;
mod dossier;
mod feed;
mod pages;
mod past;
mod readings;
#[cfg(test)]
mod tests;
pub mod users;
mod view;

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use takt_log::Log;
use takt_settings::Plant;
use tokio::sync::Semaphore;

use crate::access::Door;
use crate::board::Board;

const SERVICE: &str = "console";
const FORM_BYTES: usize = 32 * 1024;
/// The requests that may read the log or the archive at once. Others wait.
const READERS: usize = 2;

#[derive(Clone)]
pub struct Console(Arc<Shared>);

#[doc(hidden)]
pub struct Shared {
    plant: Plant,
    door: Door,
    board: Mutex<Board>,
    /// There while the console runs.
    log: Mutex<Option<Log>>,
    readers: Arc<Semaphore>,
}

impl Deref for Console {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Console {
    /// `listen` is where its routes will be served.
    pub fn new(plant: &Plant, listen: SocketAddr) -> Self {
        Self(Arc::new(Shared {
            door: Door::new(plant, listen),
            board: Mutex::new(Board::new(plant)),
            log: Mutex::default(),
            readers: Arc::new(Semaphore::new(READERS)),
            plant: plant.clone(),
        }))
    }

    /// They need the peer's address as `ConnectInfo`, and answer whether or not the console runs.
    pub fn routes(&self) -> Router {
        let file = |kind: &'static str, content: &'static str| {
            get(async move || ([(header::CONTENT_TYPE, kind)], content))
        };
        Router::new()
            .route("/", get(pages::plant))
            .route("/alarms", get(pages::alarms))
            .route("/alarms/{id}", get(pages::alarm))
            .route("/alarms/{id}/readings.csv", get(pages::readings))
            .route("/alarms/{id}/acknowledge", post(changes::acknowledge))
            .route("/assets/{asset}", get(pages::asset))
            .route(
                "/assets/{asset}/{job}/mode",
                get(pages::confirmation).post(changes::mode),
            )
            .route("/changes", get(pages::changes))
            .route("/models/{version}/report", get(pages::report))
            .route_layer(from_fn_with_state(self.clone(), access::admit))
            .route("/login", get(access::login_page).post(access::log_in))
            .route("/logout", post(access::log_out))
            .route("/console.css", file("text/css", view::STYLE))
            .route("/console.js", file("text/javascript", view::SCRIPT))
            .route("/icon.svg", file("image/svg+xml", view::ICON))
            .fallback(async || Refusal::missing("There is no such page."))
            .layer(from_fn_with_state(self.clone(), access::receive))
            .layer(DefaultBodyLimit::max(FORM_BYTES))
            .with_state(self.clone())
    }

    /// Runs work that reads the log or the archive.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (turn, console) = (self.readers.clone().acquire_owned().await, self.clone());
        let worked = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&console)
        });
        worked.await.map_err(Refusal::unavailable)
    }
}

/// Why a request was not met. A browser gets it as a page.
#[derive(Clone, Debug)]
struct Refusal {
    status: StatusCode,
    why: String,
}

impl Refusal {
    fn new(status: StatusCode, why: impl ToString) -> Self {
        let why = why.to_string();
        Self { status, why }
    }

    fn missing(why: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, why)
    }

    fn unavailable(why: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = format!("{}\n", self.why);
        (self.status, axum::Extension(self), text).into_response()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
