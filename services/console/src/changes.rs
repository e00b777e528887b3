//! Acknowledgements and changes of mode. Each is a command in the asset's stream, with its author.
//!
//! Only the decide step's answer counts as carried out.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use serde_json::{Value, json};
use takt_log::Topic;
use takt_telemetry::clock;
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{Command, Input, Message, Mode, Moment, Notice, Remark};

use crate::access::{Author, Visitor};
use crate::view::links;
use crate::{Console, Refusal, lock};

pub(crate) const COMMENT_CHARS: usize = 1000;
/// The most further alarms that one acknowledgement takes along.
pub(crate) const AT_ONCE: usize = 500;
/// How long the log may take to store a command, and then the steps to answer it.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Acknowledgement {
    seal: String,
    label: String,
    comment: String,
    class: String,
    value: String,
    /// The job's other open alarms that were born up to this time are acknowledged too.
    through: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModeChange {
    #[serde(default)]
    seal: String,
    mode: Mode,
}

fn command(id: String, name: &str, job: &str, mut arguments: Value, author: Author<'_>) -> Command {
    if let Some(arguments) = arguments.as_object_mut() {
        arguments.retain(|_, value| !value.is_null());
    }
    Command {
        id: format!("console-{id}"),
        name: name.into(),
        job: job.into(),
        arguments: arguments.to_string(),
        by: author.name().into(),
        ..Command::default()
    }
}

impl Acknowledgement {
    /// What is said of the alarm, and the truth if it is known.
    fn remarks(&self, verdict: &str) -> Result<(Remark, Option<Remark>), String> {
        let given =
            |text: &str| Some(text.trim().replace("\r\n", "\n")).filter(|it| !it.is_empty());
        let (label, comment, class) =
            (given(&self.label), given(&self.comment), given(&self.class));
        if !["", Remark::CONFIRMED, Remark::FALSE_ALARM].contains(&self.label.as_str()) {
            return Err("The label must be confirmed or false_alarm.".into());
        }
        if (comment.iter().chain(&class)).any(|text| text.chars().count() > COMMENT_CHARS) {
            return Err(format!("A comment has at most {COMMENT_CHARS} characters."));
        }
        let number = |text: String| {
            let value = text.parse::<f64>().ok().filter(|value| value.is_finite());
            value.ok_or(format!("The measured value is no number: {text:.40}"))
        };
        let value = given(&self.value).map(number).transpose()?;
        let about = Remark {
            verdict: Some(verdict.into()),
            ..Remark::default()
        };
        let truth = (class.is_some() || value.is_some()).then(|| Remark {
            label: class,
            value,
            ..about.clone()
        });
        let said = Remark {
            label,
            comment,
            ..about
        };
        Ok((said, truth))
    }
}

pub(crate) async fn acknowledge(
    State(console): State<Console>,
    Extension(visitor): Extension<Visitor>,
    Path(id): Path<String>,
    Form(form): Form<Acknowledgement>,
) -> Result<Response, Refusal> {
    let author = visitor.author(&form.seal)?;
    let unfit = |why| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, why);
    let (said, truth) = form.remarks(&id).map_err(unfit)?;
    let (asset, commands) = {
        let board = lock(&console.board);
        let (asset, alarm) = board.alarm(&id).ok_or_else(Refusal::no_alarm)?;
        let (job, earlier) = (&alarm.verdict.job, asset.remarks(alarm).count());
        // A form that is sent twice gives the same ids, which the steps take once.
        let send = |name: &str, remark: Remark| {
            let arguments = json!(remark);
            let parts = [author.name(), &arguments.to_string(), &earlier.to_string()];
            command(takt_wire::id(&parts), name, job, arguments, author)
        };
        let others = (asset
            .jobs
            .get(job)
            .into_iter()
            .flat_map(|job| asset.open(job)))
        .filter(|other| other.id != id && Some(other.when.born_ns) <= form.through)
        .take(AT_ONCE)
        .map(|other| Remark {
            verdict: Some(other.id.clone()),
            label: None,
            ..said.clone()
        });
        let mut commands: Vec<_> = others.map(|it| send(Remark::ACKNOWLEDGE, it)).collect();
        commands.extend(truth.map(|truth| send(Remark::LABEL, truth)));
        // A job may learn from an acknowledgement, and must not learn twice from one alarm.
        let told =
            |act: &crate::board::Act| act.remark.as_ref().is_some_and(|it| it.label == said.label);
        let repeats = said.label.is_some() && asset.remarks(alarm).any(told);
        let name = if repeats {
            Remark::LABEL
        } else {
            Remark::ACKNOWLEDGE
        };
        commands.push(send(name, said));
        (alarm.asset.clone(), commands)
    };
    console
        .send(&asset, commands, &visitor, &links::alarm(&id))
        .await
}

pub(crate) async fn mode(
    State(console): State<Console>,
    Extension(visitor): Extension<Visitor>,
    Path((asset, job)): Path<(String, String)>,
    Form(form): Form<ModeChange>,
) -> Result<Response, Refusal> {
    let author = visitor.author(&form.seal)?;
    console.ceiling(&asset, &job)?;
    // A command waits in the log. One that lets a machine move must not take effect unattended.
    let answers = (lock(&console.board).standings(clock()).iter())
        .any(|it| it.asset == asset && it.name == job && it.status.is_some());
    if form.mode == Mode::Auto && !answers {
        return Err(Refusal::unavailable(format!(
            "Nothing was changed: Takt has no current status of {asset}, and sets auto only while it has."
        )));
    }
    let id = format!("{:016x}", rand::random::<u64>());
    let change = command(id, "mode", &job, json!({"mode": form.mode}), author);
    console
        .send(&asset, vec![change], &visitor, &links::asset(&asset))
        .await
}

impl Refusal {
    pub fn no_alarm() -> Self {
        Self::missing(
            "The console knows no such alarm. `takt sql` finds those that are too old for it.",
        )
    }
}

impl Console {
    pub(crate) fn ceiling(&self, asset: &str, job: &str) -> Result<Mode, Refusal> {
        let mut jobs = (self.plant.assets.get(asset).into_iter()).flat_map(|it| &it.setup.jobs);
        let setup = jobs.find(|setup| setup.job == job);
        let unknown = || Refusal::missing("The settings file has no such asset or job.");
        setup.map(|setup| setup.ceiling()).ok_or_else(unknown)
    }

    /// A script is told what became of the last command. A browser is led to a page that follows it.
    async fn send(
        &self,
        asset: &str,
        commands: Vec<Command>,
        visitor: &Visitor,
        page: &str,
    ) -> Result<Response, Refusal> {
        let now_ns = clock();
        let heard = lock(&self.board).hears_the_log(now_ns);
        let log = (lock(&self.log).clone().filter(|_| heard))
            .ok_or_else(|| Refusal::unavailable("Nothing was changed: the log does not answer."))?;
        let mut last = None;
        for command in commands {
            tracing::info!(
                asset,
                job = command.job,
                by = ?command.by,
                arguments = ?command.arguments,
                "the console sends `{}`",
                command.name
            );
            let id = command.id.clone();
            let kind = Some(Kind::Command(command));
            let input = Input {
                moment: Some(Moment::fresh(now_ns)),
                body: Some(Body::Notice(Notice { kind })),
            };
            last = Some((
                id,
                log.append(Topic::Readings, asset, input.encode_to_vec()),
            ));
        }
        drop(log);
        let (id, stored) = last.expect("there is a command");
        if let Ok(Err(error)) = tokio::time::timeout(PATIENCE, stored).await {
            return Err(Refusal::unavailable(format!(
                "The log did not take the change: {error}"
            )));
        }
        let answer = tokio::time::timeout(PATIENCE, self.answer(asset, &id)).await;
        Ok(match answer {
            _ if !visitor.is_script() => Redirect::to(&format!("{page}?sent={id}")).into_response(),
            Ok(refused) if refused.is_empty() => "carried out\n".into_response(),
            Ok(refused) => (StatusCode::CONFLICT, format!("refused: {refused}\n")).into_response(),
            Err(_) => (StatusCode::ACCEPTED, "sent, but not carried out yet\n").into_response(),
        })
    }

    /// Why the command was refused; empty if it was carried out.
    async fn answer(&self, asset: &str, id: &str) -> String {
        loop {
            let refused = (lock(&self.board).assets.get(asset))
                .and_then(|asset| Some(asset.act(id)?.command.refused.clone()));
            match refused {
                Some(refused) => return refused,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }
}
