//! Who is asking, and what they may do.
//!
//! A change needs a token in a header, which no other site's page can set, or a session with the
//! seal that only the console's own forms hold. Without either, a visitor may look if the settings
//! say so, or if the request was made on this machine and to this machine's name.

mod guesses;
mod login;

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use takt_settings::Plant;
use takt_telemetry::clock;
use takt_wire::time;

use self::guesses::{Account, Guesses};
pub(crate) use self::login::{log_in, log_out, login_page};
use crate::users::{Proof, User, Users};
use crate::{Console, Refusal, lock, view};

const REREAD: Duration = Duration::from_secs(1);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
     connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) struct Door {
    settings: takt_settings::Console,
    on_loopback: bool,
    /// Cookies know no ports, so two sites on one host need two names.
    cookie: String,
    users: Mutex<Option<Roster>>,
    guesses: Mutex<Guesses>,
    hashing: Arc<tokio::sync::Semaphore>,
}

struct Roster {
    read: Instant,
    users: Result<Arc<Users>, String>,
}

#[derive(Clone, Default)]
pub(crate) struct Visitor(Option<Known>);

#[derive(Clone)]
struct Known {
    name: String,
    user: User,
    /// `None` for a token in a header.
    session: Option<String>,
}

impl Visitor {
    fn new(proof: Option<Proof<'_>>, session: Option<&str>) -> Self {
        Self(proof.map(|proof| Known {
            name: proof.name.into(),
            user: proof.user.clone(),
            session: session.map(Into::into),
        }))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|known| known.name.as_str())
    }

    pub fn may_change(&self) -> bool {
        self.0.as_ref().is_some_and(|known| !known.user.read_only)
    }

    pub fn is_script(&self) -> bool {
        self.0.as_ref().is_some_and(|known| known.session.is_none())
    }

    /// What this visitor's forms must hold.
    pub fn seal(&self) -> Option<String> {
        let Known { user, session, .. } = self.0.as_ref()?;
        Some(user.sign("form", session.as_ref()?.as_bytes()))
    }

    /// The name under which a change is recorded. No change is made without it.
    pub fn author(&self, seal: &str) -> Result<Author<'_>, Refusal> {
        let Some(known) = &self.0 else {
            let why = "A change needs a login or a token.";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, why));
        };
        let Known { name, user, .. } = known;
        let sealed = |session: &String| user.signed("form", session.as_bytes(), seal);
        let why = if user.read_only {
            "This login may look, but not change anything."
        } else if !known.session.as_ref().is_none_or(sealed) {
            "The form is not from this login. Go back, load the page again, and repeat the change."
        } else {
            return Ok(Author(name));
        };
        Err(Refusal::new(StatusCode::FORBIDDEN, why))
    }
}

/// Somebody who may make the change in hand.
#[derive(Clone, Copy)]
pub(crate) struct Author<'a>(&'a str);

impl Author<'_> {
    pub fn name(&self) -> &str {
        self.0
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn wants_a_page(headers: &HeaderMap) -> bool {
    text(headers, "accept").is_some_and(|kinds| kinds.contains("text/html"))
}

fn now_s() -> i64 {
    clock() / time::SECOND
}

impl Door {
    pub fn new(plant: &Plant, listen: SocketAddr) -> Self {
        Self {
            settings: plant.console.clone(),
            on_loopback: listen.ip().is_loopback(),
            cookie: format!("takt-{:.8}", takt_wire::id(&[&plant.site])),
            users: Mutex::default(),
            guesses: Mutex::default(),
            hashing: Arc::new(tokio::sync::Semaphore::new(1)),
        }
    }

    /// A file that cannot be read lets nobody in.
    pub fn users(&self) -> Arc<Users> {
        let mut roster = lock(&self.users);
        let current = match roster.take() {
            Some(roster) if roster.read.elapsed() < REREAD => roster,
            before => {
                let users = Users::read(&self.settings.users_file).map(Arc::new);
                let told = before.and_then(|before| before.users.err());
                if let Some(why) = users
                    .as_ref()
                    .err()
                    .filter(|why| told.as_ref() != Some(why))
                {
                    tracing::warn!("nobody can log in to the console: {why}");
                }
                let read = Instant::now();
                Roster { read, users }
            }
        };
        roster.insert(current).users.clone().unwrap_or_default()
    }

    fn charge(&self, accounts: &[Account]) -> Result<(), Refusal> {
        let charged = lock(&self.guesses).charge(accounts, now_s());
        charged.map_err(|wait_s| {
            let why = format!("Too many wrong attempts. Try again in {wait_s} s.");
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, why)
        })
    }

    fn try_token<'a>(
        &self,
        users: &'a Users,
        token: &str,
        peer: IpAddr,
    ) -> Result<Proof<'a>, Refusal> {
        let accounts = [Account::TokensFrom(peer)];
        self.charge(&accounts)?;
        let proof = users.by_token(token).ok_or_else(|| {
            let why = "That token is not known. It may have been removed.";
            Refusal::new(StatusCode::UNAUTHORIZED, why)
        })?;
        lock(&self.guesses).refund(&accounts);
        Ok(proof)
    }

    fn identify(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Visitor, Refusal> {
        let users = self.users();
        let bearer = text(headers, "authorization").and_then(|it| it.split_once(' '));
        if let Some((_, token)) = bearer.filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer")) {
            let proof = self.try_token(&users, token.trim(), peer)?;
            return Ok(Visitor::new(Some(proof), None));
        }
        // Other programs on the host set cookies too, and not only in ASCII.
        let lines = headers.get_all(header::COOKIE).iter();
        let session = (lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';')))
            .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
            .find_map(|(name, value)| (name == self.cookie).then_some(value));
        let proof = session.and_then(|session| users.by_session(session, now_s()));
        Ok(Visitor::new(proof, session))
    }

    /// Another site can point a name of its own at loopback, and a proxy brings in strangers.
    fn lets_strangers_look(&self, headers: &HeaderMap) -> bool {
        let host = text(headers, "host").unwrap_or_default();
        let name = match host.rsplit_once(':') {
            Some((name, port)) if port.parse::<u16>().is_ok() => name,
            _ => host,
        };
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        let local = name == "localhost" || address.is_ok_and(|address| address.is_loopback());
        let proxied = ["forwarded", "x-forwarded-for", "x-real-ip", "via"]
            .iter()
            .any(|name| headers.contains_key(*name));
        self.settings.public || (self.on_loopback && local && !proxied)
    }
}

/// Whether the browser says that a page of another site made the request.
fn is_foreign(headers: &HeaderMap) -> bool {
    if let Some(site) = text(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    // Over plain HTTP, browsers send that header to loopback only.
    let Some(page) = text(headers, "origin").or(text(headers, "referer")) else {
        return false;
    };
    let host = page.split('/').nth(2);
    host.is_none()
        || !["host", "x-forwarded-host"]
            .map(|it| text(headers, it))
            .contains(&host)
}

/// Around every route: names the visitor, turns foreign changes away, and confines the answer.
pub(crate) async fn receive(
    State(console): State<Console>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let looks = [Method::GET, Method::HEAD].contains(request.method());
    let for_people = wants_a_page(request.headers());
    let visitor = if !looks && is_foreign(request.headers()) {
        let why = "The request came from a page of another site.";
        Err(Refusal::new(StatusCode::FORBIDDEN, why))
    } else {
        console.door.identify(request.headers(), peer.ip())
    };
    let mut response = match visitor {
        Ok(visitor) => {
            request.extensions_mut().insert(visitor);
            next.run(request).await
        }
        Err(refusal) => refusal.into_response(),
    };
    if let Some(refusal) = (response.extensions_mut().remove::<Refusal>()).filter(|_| for_people) {
        response = (refusal.status, view::login::refusal(&refusal)).into_response();
    }
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        let headers = response.headers_mut();
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Around every route that tells something about the plant.
pub(crate) async fn admit(
    State(console): State<Console>,
    request: Request,
    next: Next,
) -> Response {
    let known = (request.extensions().get::<Visitor>()).is_some_and(|it| it.name().is_some());
    if known || console.door.lets_strangers_look(request.headers()) {
        return next.run(request).await;
    }
    if wants_a_page(request.headers()) && request.method() == Method::GET {
        return Redirect::to(&view::links::login(&request.uri().to_string())).into_response();
    }
    Refusal::new(StatusCode::UNAUTHORIZED, "This needs a login or a token.").into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &str) -> HeaderMap {
        let pairs = lines.split(", ").filter_map(|line| line.split_once(": "));
        pairs
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect()
    }

    #[test]
    fn only_the_consoles_own_pages_are_not_foreign() {
        for (lines, foreign) in [
            ("host: a:1", false),
            ("host: a:1, origin: http://a:1", false),
            ("host: pod, x-forwarded-host: a, origin: https://a", false),
            (
                "host: pod, origin: https://a, sec-fetch-site: same-origin",
                false,
            ),
            ("host: a:1, origin: http://a:2", true),
            ("host: a:1, referer: http://b/a:1", true),
            ("host: a:1, origin: null", true),
            ("host: a:1, sec-fetch-site: same-site", true),
        ] {
            assert_eq!(is_foreign(&headers(lines)), foreign, "{lines}");
        }
    }

    #[test]
    fn strangers_may_look_only_from_this_machine_unless_the_settings_say_so() {
        let may = |listen: &str, public, lines| {
            let mut plant = crate::tests::plant();
            plant.console.public = public;
            Door::new(&plant, listen.parse().unwrap()).lets_strangers_look(&headers(lines))
        };
        for host in ["host: localhost:80", "host: 127.0.0.1", "host: [::1]:80"] {
            assert!(may("127.0.0.1:80", false, host), "{host}");
            assert!(!may("0.0.0.0:80", false, host), "{host}");
        }
        for lines in [
            "host: localhost.example:80",
            "host: localhost, x-forwarded-for: 10.0.0.1",
            "",
        ] {
            assert!(!may("127.0.0.1:80", false, lines), "{lines}");
            assert!(may("0.0.0.0:80", true, lines), "{lines}");
        }
    }
}
