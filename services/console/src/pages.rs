//! The routes that change nothing.

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;
use takt_registry::Registry;
use takt_telemetry::clock;
use takt_wire::Mode;

use crate::access::Visitor;
use crate::board::{Alarm, Board};
use crate::view::View;
use crate::view::evidence::{Behind, SPANS_S};
use crate::{Console, Refusal, lock};

/// The page's script sends it when it wants only the parts that change.
const LIVE: &str = "takt-live";
/// A report is a file that somebody else may have written.
const REPORT_POLICY: &str =
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

type Page = Result<Html<String>, Refusal>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Choices {
    /// The id of a command whose fate is to be shown.
    pub sent: Option<String>,
    /// How far before an alarm its readings begin.
    seconds: Option<u32>,
    pub all: bool,
    pub page: u32,
    to: Option<Mode>,
}

impl Choices {
    pub fn seconds(&self) -> u32 {
        self.seconds.unwrap_or(SPANS_S[1]).clamp(1, 3600)
    }
}

/// What every page is made from.
type Asking = (Extension<Visitor>, Query<Choices>, Uri);

impl Console {
    fn show(&self, asking: &Asking, page: impl FnOnce(&View<'_>) -> Page) -> Page {
        let (Extension(visitor), Query(choices), uri) = asking;
        let (board, now_ns) = (lock(&self.board), clock());
        page(&View {
            plant: &self.plant,
            standings: Board::standings(&board, now_ns),
            board: &board,
            path: uri.path_and_query().map_or("/", |it| it.as_str()),
            visitor,
            choices,
            now_ns,
        })
    }

    fn alarm(&self, id: &str) -> Result<Alarm, Refusal> {
        let found = lock(&self.board).alarm(id).map(|(_, alarm)| alarm.clone());
        found.ok_or_else(Refusal::no_alarm)
    }
}

pub(crate) async fn plant(State(console): State<Console>, asking: Asking) -> Page {
    console.show(&asking, |view| Ok(view.plant_page()))
}

pub(crate) async fn alarms(State(console): State<Console>, asking: Asking) -> Page {
    console.show(&asking, |view| Ok(view.alarms_page()))
}

pub(crate) async fn changes(State(console): State<Console>, asking: Asking) -> Page {
    console.show(&asking, |view| Ok(view.changes_page()))
}

pub(crate) async fn asset(
    State(console): State<Console>,
    Path(asset): Path<String>,
    asking: Asking,
) -> Page {
    let unknown = || Refusal::missing("The settings file has no such asset, or gives it no job.");
    console.show(&asking, |view| view.asset_page(&asset).ok_or_else(unknown))
}

pub(crate) async fn confirmation(
    State(console): State<Console>,
    Path((asset, job)): Path<(String, String)>,
    asking: Asking,
) -> Page {
    let ceiling = console.ceiling(&asset, &job)?;
    let mode = asking.1.to.filter(|mode| *mode <= ceiling).ok_or_else(|| {
        let why = format!("Choose a mode up to {ceiling}: the settings file allows no more.");
        Refusal::new(StatusCode::BAD_REQUEST, why)
    })?;
    console.show(&asking, |view| {
        Ok(view.confirmation_page(&asset, &job, mode))
    })
}

pub(crate) async fn alarm(
    State(console): State<Console>,
    Path(id): Path<String>,
    headers: HeaderMap,
    asking: Asking,
) -> Page {
    let (alarm, before_s) = (console.alarm(&id)?, asking.1.seconds());
    let mut behind = None;
    if !headers.contains_key(LIVE) {
        let alarm = alarm.clone();
        let chosen = asking.1.seconds.is_some();
        let draw = move |console: &Console| match console.dossier(&alarm, before_s) {
            fast if !chosen && fast.is_spent() => {
                Behind::draw(&alarm, console.dossier(&alarm, SPANS_S[0]), SPANS_S[0])
            }
            dossier => Behind::draw(&alarm, dossier, before_s),
        };
        behind = Some(console.read(draw).await?);
    }
    console.show(&asking, |view| Ok(view.alarm_page(&alarm, behind)))
}

pub(crate) async fn readings(
    State(console): State<Console>,
    Path(id): Path<String>,
    Query(choices): Query<Choices>,
) -> Result<Response, Refusal> {
    let alarm = console.alarm(&id)?;
    let export = move |console: &Console| {
        let dossier = console.dossier(&alarm, choices.seconds());
        match dossier.shortfall() {
            Some(why) => Err(why.into()),
            None => dossier.readings.csv().map_err(|error| error.to_string()),
        }
    };
    let table = console.read(export).await?.map_err(Refusal::unavailable)?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment"),
    ];
    Ok((headers, table).into_response())
}

pub(crate) async fn report(
    State(console): State<Console>,
    Path(version): Path<String>,
) -> Result<Response, Refusal> {
    let fetch = move |console: &Console| Registry::open(&console.plant)?.report(&version);
    let report = console.read(fetch).await?.map_err(Refusal::unavailable)?;
    let report =
        report.ok_or_else(|| Refusal::missing("The model store has no report of that model."))?;
    Ok((
        [(header::CONTENT_SECURITY_POLICY, REPORT_POLICY)],
        Html(report),
    )
        .into_response())
}
