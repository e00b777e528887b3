//! Opens and ends sessions.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::{ConnectInfo, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;

use super::{Account, Door, Visitor, is_foreign, now_s, text};
use crate::view::login::Login;
use crate::{Console, Refusal, lock};

/// How long a login waits for its turn to be hashed.
const TURN: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Attempt {
    name: String,
    password: String,
    token: Option<String>,
    next: String,
}

impl Attempt {
    /// Only a page of the console.
    fn next(&self) -> &str {
        let plain = |c: char| c.is_ascii_graphic() && c != '\\';
        let next = &self.next;
        let own = next.starts_with('/') && !next.starts_with("//") && next.chars().all(plain);
        if own { next } else { "/" }
    }

    fn form(&self, door: &Door, refusal: Option<Refusal>) -> Response {
        let login = Login {
            name: &self.name,
            token: self.token.as_deref().filter(|_| refusal.is_none()),
            next: self.next(),
            complaint: refusal.as_ref().map(|refusal| refusal.why.as_str()),
            nobody: door.users().iter().next().is_none(),
        };
        let status = refusal.as_ref().map_or(StatusCode::OK, |it| it.status);
        (status, login.page()).into_response()
    }

    async fn check(&self, door: &Door, peer: IpAddr) -> Result<(String, i64), Refusal> {
        let users = door.users();
        if let Some(token) = &self.token {
            return Ok(door.try_token(&users, token, peer)?.session(now_s()));
        }
        let (name, password) = (self.name.trim().to_owned(), self.password.clone());
        let accounts = Account::of_password(&name, peer);
        door.charge(&accounts)?;
        let turn = tokio::time::timeout(TURN, door.hashing.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| Refusal::unavailable("Too many logins at once. Try again."))?;
        let hashed = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            Some(users.by_password(&name, &password)?.session(now_s()))
        });
        let session = hashed.await.ok().flatten().ok_or_else(|| {
            tracing::info!(%peer, "a login to the console failed");
            let why = "The name or the password is wrong.";
            Refusal::new(StatusCode::UNAUTHORIZED, why)
        })?;
        lock(&door.guesses).refund(&accounts);
        Ok(session)
    }

    async fn answer(&self, door: &Door, peer: IpAddr, headers: &HeaderMap) -> Response {
        match self.check(door, peer).await {
            Ok(session) => with_cookie(door, headers, session, self.next()),
            Err(refusal) => self.form(door, Some(refusal)),
        }
    }
}

fn with_cookie(
    door: &Door,
    headers: &HeaderMap,
    (value, lifetime_s): (String, i64),
    next: &str,
) -> Response {
    let over_tls = (["origin", "x-forwarded-proto"].iter())
        .any(|name| text(headers, name).is_some_and(|it| it.starts_with("https")));
    let secure = if over_tls { "; Secure" } else { "" };
    let cookie = format!(
        "{}={value}; Max-Age={lifetime_s}; Path=/; HttpOnly; SameSite=Lax{secure}",
        door.cookie
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

/// A link with a token logs in at once, unless another site could be choosing who the visitor is.
pub(crate) async fn login_page(
    State(console): State<Console>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    Query(attempt): Query<Attempt>,
) -> Response {
    let door = &console.door;
    let Some(token) = &attempt.token else {
        return attempt.form(door, None);
    };
    let users = door.users();
    match door.try_token(&users, token, peer.ip()) {
        Err(refusal) => attempt.form(door, Some(refusal)),
        Ok(proof) if is_foreign(&headers) || visitor.name().is_some_and(|it| it != proof.name) => {
            let name = proof.name.into();
            Attempt { name, ..attempt }.form(door, None)
        }
        Ok(proof) => with_cookie(door, &headers, proof.session(now_s()), attempt.next()),
    }
}

pub(crate) async fn log_in(
    State(console): State<Console>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Form(attempt): Form<Attempt>,
) -> Response {
    attempt.answer(&console.door, peer.ip(), &headers).await
}

pub(crate) async fn log_out(State(console): State<Console>, headers: HeaderMap) -> Response {
    with_cookie(&console.door, &headers, (String::new(), 0), "/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_never_leads_to_another_site() {
        let after = |next: &str| {
            let attempt = Attempt {
                next: next.into(),
                ..Attempt::default()
            };
            attempt.next().to_owned()
        };
        assert_eq!(after("/alarms?all=true"), "/alarms?all=true");
        for next in ["", "//b", "/\\b", "/\t/b", "https://b", "/ü"] {
            assert_eq!(after(next), "/", "{next:?}");
        }
    }
}
