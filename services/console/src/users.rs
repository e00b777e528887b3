//! Logins and tokens, and the sessions that they open.
//!
//! A secret is stretched to a key, and the file keeps a salt and the key's hash. A session holds
//! the key, and an expiry that is signed with the salt. So the file alone opens no session, a
//! session cannot be prolonged, and replicas need share nothing but the file.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::Path;

use argon2::{Algorithm, Argon2, Params, Version};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::{digest, hmac};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const SHORTEST_PASSWORD: usize = 10;
const LONGEST_NAME: usize = 64;
/// A shift with its handover.
const SESSION_S: i64 = 13 * 3600;
/// For a wall screen: the longest that browsers keep a cookie.
const READ_ONLY_SESSION_S: i64 = 400 * 24 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Password,
    Token,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub kind: Kind,
    pub read_only: bool,
    salt: String,
    hash: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Users {
    version: u32,
    #[serde(default)]
    users: BTreeMap<String, User>,
}

/// Shows that somebody knows a user's secret.
pub(crate) struct Proof<'a> {
    pub name: &'a str,
    pub user: &'a User,
    key: Vec<u8>,
}

impl Kind {
    /// A password has 80 random bits and can be typed on a tablet. A token has 256.
    pub fn new_secret(self) -> String {
        const UNMISTAKABLE: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
        let letter = |byte: u8| char::from(UNMISTAKABLE[usize::from(byte % 32)]);
        let group = |bytes: [u8; 4]| String::from_iter(bytes.map(letter));
        match self {
            Self::Password => rand::random::<[[u8; 4]; 4]>().map(group).join("-"),
            Self::Token => format!("takt_{}", BASE64.encode(rand::random::<[u8; 32]>())),
        }
    }

    fn stretch(self, secret: &str, salt: &str) -> Option<Vec<u8>> {
        if self == Self::Token {
            let hash = digest::digest(&digest::SHA256, secret.as_bytes());
            return Some(hash.as_ref().into());
        }
        let mut key = vec![0; 32];
        let cost = Params::new(19 * 1024, 2, 1, None).ok()?;
        Argon2::new(Algorithm::Argon2id, Version::V0x13, cost)
            .hash_password_into(secret.as_bytes(), salt.as_bytes(), &mut key)
            .ok()?;
        Some(key)
    }
}

impl User {
    fn signer(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.salt.as_bytes())
    }

    pub(crate) fn sign(&self, purpose: &str, message: &[u8]) -> String {
        BASE64.encode(hmac::sign(&self.signer(), &framed(purpose, message)))
    }

    /// In constant time.
    pub(crate) fn signed(&self, purpose: &str, message: &[u8], signature: &str) -> bool {
        let signature = BASE64.decode(signature).unwrap_or_default();
        hmac::verify(&self.signer(), &framed(purpose, message), &signature).is_ok()
    }
}

fn framed(purpose: &str, message: &[u8]) -> Vec<u8> {
    [purpose.as_bytes(), &[0], message].concat()
}

impl Proof<'_> {
    /// A cookie's value, and how long it lasts.
    pub fn session(&self, now_s: i64) -> (String, i64) {
        let lifetime_s = match self.user.read_only {
            true => READ_ONLY_SESSION_S,
            false => SESSION_S,
        };
        let (name, key) = (BASE64.encode(self.name), BASE64.encode(&self.key));
        let claim = format!("{name}.{key}.{}", now_s + lifetime_s);
        let signature = self.user.sign("session", claim.as_bytes());
        (format!("{claim}.{signature}"), lifetime_s)
    }
}

impl Users {
    /// A file that is not there has no users.
    pub fn read(file: &Path) -> Result<Self, String> {
        let failed = |cause: &dyn std::fmt::Display| format!("{}: {cause}", file.display());
        let text = match std::fs::read_to_string(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            text => text.map_err(|error| failed(&error))?,
        };
        // Only the message is told, since the parser would quote a line of the file.
        let unfit = |error: toml::de::Error| failed(&error.message());
        let table: toml::Table = text.parse().map_err(unfit)?;
        match table.get("version").and_then(toml::Value::as_integer) {
            Some(version) if version > VERSION.into() => Err(failed(&format!(
                "its format is version {version}, and this release knows {VERSION}"
            ))),
            _ => table.try_into().map_err(unfit),
        }
    }

    /// Replaces the file at once, with one that only its owner can read.
    pub fn write(mut self, file: &Path) -> Result<(), String> {
        self.version = VERSION;
        let text = toml::to_string(&self).expect("users are plain data");
        let replace = || -> std::io::Result<()> {
            let file = std::path::absolute(file)?;
            let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
            write!(new, "# Written by `takt user`.\n{text}")?;
            if let Ok(old) = file.metadata() {
                new.as_file().set_permissions(old.permissions())?;
            }
            new.as_file().sync_all()?;
            new.persist(&file)?;
            Ok(())
        };
        replace().map_err(|error| format!("{}: {error}", file.display()))
    }

    pub fn add(
        &mut self,
        name: &str,
        kind: Kind,
        secret: &str,
        read_only: bool,
    ) -> Result<(), String> {
        let fits = (1..=LONGEST_NAME).contains(&name.chars().count());
        if !fits || name.trim() != name || name.contains(char::is_control) {
            return Err(format!(
                "{name:?} cannot be a name: use 1 to {LONGEST_NAME} characters, with no space at either end"
            ));
        }
        if self.users.contains_key(name) {
            return Err(format!(
                "there is a user {name:?} already; for a new secret, remove that user first"
            ));
        }
        if !(SHORTEST_PASSWORD..=256).contains(&secret.chars().count()) {
            return Err(format!(
                "a password has {SHORTEST_PASSWORD} to 256 characters"
            ));
        }
        let salt = BASE64.encode(rand::random::<[u8; 32]>());
        let key = kind.stretch(secret, &salt);
        let mut user = User {
            kind,
            read_only,
            salt,
            hash: String::new(),
        };
        user.hash = user.sign("key", &key.ok_or("the password cannot be hashed")?);
        self.users.insert(name.into(), user);
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<(), String> {
        let removed = self.users.remove(name).map(drop);
        removed.ok_or_else(|| format!("there is no user {name:?}"))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &User)> {
        self.users.iter()
    }

    fn prove(&self, name: &str, key: Vec<u8>) -> Option<Proof<'_>> {
        let (name, user) = self.users.get_key_value(name)?;
        user.signed("key", &key, &user.hash)
            .then_some(Proof { name, user, key })
    }

    /// Slow, and as slow for a name that is unknown.
    pub(crate) fn by_password(&self, name: &str, password: &str) -> Option<Proof<'_>> {
        let salt = self.users.get(name).map(|user| user.salt.as_str());
        let key = Kind::Password.stretch(password, salt.unwrap_or("no such user"))?;
        self.prove(name, key)
    }

    pub(crate) fn by_token(&self, token: &str) -> Option<Proof<'_>> {
        let key = Kind::Token.stretch(token, "")?;
        (self.users.keys()).find_map(|name| self.prove(name, key.clone()))
    }

    pub(crate) fn by_session(&self, session: &str, now_s: i64) -> Option<Proof<'_>> {
        let (claim, signature) = session.rsplit_once('.')?;
        let mut parts = claim.split('.');
        let name = String::from_utf8(BASE64.decode(parts.next()?).ok()?).ok()?;
        let proof = self.prove(&name, BASE64.decode(parts.next()?).ok()?)?;
        let fresh = now_s < parts.next()?.parse().ok()?;
        (fresh && proof.user.signed("session", claim.as_bytes(), signature)).then_some(proof)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWORD: &str = "a long password";

    fn users() -> (Users, String) {
        let (mut users, token) = (Users::default(), Kind::Token.new_secret());
        users.add("anna", Kind::Password, PASSWORD, false).unwrap();
        users.add("wall", Kind::Token, &token, true).unwrap();
        (users, token)
    }

    #[test]
    fn the_file_knows_each_secret_again_and_holds_none() {
        let folder = tempfile::tempdir().unwrap();
        let (file, (users, token)) = (folder.path().join("users.toml"), users());
        users.write(&file).unwrap();
        let users = Users::read(&file).unwrap();
        let anna = users.by_password("anna", PASSWORD).unwrap();
        let wall = users.by_token(&token).unwrap();
        assert_eq!((anna.name, wall.name), ("anna", "wall"));
        assert!(users.by_password("anna", "another password").is_none());
        assert!(users.by_token(PASSWORD).is_none());
        let text = std::fs::read_to_string(file).unwrap();
        let keys = [&anna.key, &wall.key].map(|key| BASE64.encode(key));
        for secret in [PASSWORD, &token, &keys[0], &keys[1]] {
            assert!(!text.contains(secret));
        }
    }

    #[test]
    fn a_session_ends_with_its_time_or_its_secret_and_cannot_be_prolonged() {
        let (mut users, _) = users();
        let (session, lifetime_s) = users.by_password("anna", PASSWORD).unwrap().session(0);
        assert!(users.by_session(&session, lifetime_s - 1).is_some());
        assert!(users.by_session(&session, lifetime_s).is_none());
        let prolonged = session.replace(&format!(".{lifetime_s}."), ".99999999.");
        assert!(users.by_session(&prolonged, lifetime_s).is_none());
        users.remove("anna").unwrap();
        users.add("anna", Kind::Password, PASSWORD, false).unwrap();
        assert!(users.by_session(&session, 0).is_none());
    }

    #[test]
    fn the_file_alone_opens_no_session() {
        let (users, _) = users();
        let user = &users.users["anna"];
        let key = BASE64.decode(&user.hash).unwrap();
        let name = "anna";
        let (session, _) = Proof { name, user, key }.session(0);
        assert!(users.by_session(&session, 0).is_none());
    }

    #[test]
    fn a_newer_file_is_refused_by_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "version = 2\nroles = 1").unwrap();
        let refusal = Users::read(file.path()).err().unwrap();
        assert!(refusal.contains("version 2"), "{refusal}");
    }
}
