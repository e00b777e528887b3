//! Logins, certificates and keys, read from where the settings say they are.
//!
//! No message quotes one, not even one that was pasted where its variable or file belongs.

use std::fmt;
use std::path::{Path, PathBuf};

use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use crate::Document;

/// Text that cannot be printed by accident.
#[derive(Clone, Default)]
pub struct Secret(String);

impl Secret {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

#[derive(Clone, Debug)]
pub struct Login {
    pub name: String,
    pub password: Secret,
}

/// For a TLS connection, all in PEM.
#[derive(Clone, Debug, Default)]
pub struct Certificates {
    /// Without these, the system's are trusted.
    pub trusted: Option<String>,
    /// The client's certificates and its key.
    pub identity: Option<(String, Secret)>,
}

fn has_certificates(pem: &str) -> Result<(), &'static str> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if !all.is_empty() => Ok(()),
        _ => Err("holds no certificate in PEM"),
    }
}

fn has_key(pem: &str) -> Result<(), &'static str> {
    if pem.contains("ENCRYPTED PRIVATE") || pem.contains(",ENCRYPTED") {
        return Err("is encrypted; `openssl pkey` can write it out plain");
    }
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes());
    key.map(drop).map_err(|_| "holds no private key in PEM")
}

fn variable(name: &str) -> Result<String, String> {
    let usual = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    std::env::var(name).map_err(|_| match name.chars().all(usual) {
        true => format!("the environment variable {name} is not set"),
        false => "no environment variable of this name is set".into(),
    })
}

impl Document<'_> {
    /// The secret named by the keys `password_env` or `password_file` of the table at `path`.
    pub fn password(
        &mut self,
        path: &[&str],
        env: Option<&str>,
        file: Option<&Path>,
    ) -> Option<String> {
        let (key, secret) = match (env, file) {
            (None, None) => return None,
            (Some(_), Some(_)) => (
                "password_file",
                Err("give this or `password_env`, not both".into()),
            ),
            (Some(name), None) => ("password_env", variable(name)),
            (None, Some(file)) => ("password_file", self.text_of(file)),
        };
        let secret = secret.and_then(|text| match text.trim_end_matches(['\r', '\n']) {
            "" => Err("the password is empty".into()),
            line => Ok(line.into()),
        });
        self.check(&[path, &[key]].concat(), secret)
    }

    pub(crate) fn login(
        &mut self,
        table: &str,
        name: Option<&str>,
        env: Option<&str>,
        file: Option<&Path>,
    ) -> Option<Login> {
        let password = self.password(&[table], env, file);
        if name.is_none() && password.is_some() {
            self.mistake(&[table], "a password needs a `username`");
        }
        Some(Login {
            name: name?.into(),
            password: Secret(password.unwrap_or_default()),
        })
    }

    /// Reads `ca_file`, `cert_file` and `key_file`. `lacking` is what it would take to use TLS.
    pub(crate) fn certificates(
        &mut self,
        table: &str,
        [ca, cert, key]: [&Option<PathBuf>; 3],
        lacking: Option<&str>,
    ) -> Certificates {
        if cert.is_some() != key.is_some() {
            self.mistake(&[table], "`cert_file` and `key_file` go together");
        }
        let mut read =
            |name, file: &Option<PathBuf>, check: fn(&str) -> Result<(), &'static str>| {
                let file = file.as_ref()?;
                let pem = match lacking {
                    Some(lacking) => Err(format!("is only for {lacking}")),
                    None => self.text_of(file),
                };
                let pem = pem.and_then(|pem| Ok(check(&pem).map(|()| pem)?));
                self.check(&[table, name], pem)
            };
        Certificates {
            trusted: read("ca_file", ca, has_certificates),
            identity: read("cert_file", cert, has_certificates)
                .zip(read("key_file", key, has_key).map(Secret)),
        }
    }

    fn text_of(&self, file: &Path) -> Result<String, String> {
        let bytes = std::fs::read(self.resolve(file));
        let bytes = bytes.map_err(|error| format!("the file cannot be read: {error}"))?;
        Ok(String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .into())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Document, Plant};

    const PEM: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

    fn load(text: &str) -> Result<Plant, String> {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("plant.toml", format!("{text}\n[assets.meter]")),
            ("password", "hunter2\r\n".into()),
            ("empty", "\n".into()),
            ("cert", PEM.into()),
            (
                "locked",
                PEM.replace("CERTIFICATE", "ENCRYPTED PRIVATE KEY"),
            ),
        ];
        for (name, content) in files {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        let read = |document: &mut Document<'_>| Plant::read(document, &["wear"], |_, _, _| {});
        Document::load(&folder.path().join("plant.toml"), read).map_err(|all| all.to_string())
    }

    const LOGIN: &str = "username = 'takt'\npassword_file = 'password'\n";

    #[test]
    fn the_embedded_broker_leaves_loopback_only_with_a_login_and_with_nothing_in_auto() {
        let plant = |listen, login, mode| {
            load(&format!(
                "[mqtt]\nlisten = '{listen}:1883'\n{login}[assets.a.wear]\nmode = '{mode}'"
            ))
        };
        assert!(plant("127.0.0.1", "", "auto").is_ok());
        assert_eq!(
            plant("0.0.0.0", LOGIN, "advisory").unwrap().broker.host,
            "127.0.0.1"
        );
        for (login, mode, why) in [
            ("", "advisory", "mqtt.listen: the embedded broker"),
            ("username = 'takt'\n", "off", "and a password"),
            (
                "username = 'takt'\npassword_file = 'empty'\n",
                "off",
                "is empty",
            ),
            (LOGIN, "auto", ":6: assets.a.wear.mode: cannot be `auto`"),
        ] {
            let mistakes = plant("[::]", login, mode).err().unwrap();
            assert!(mistakes.contains(why), "{mistakes}");
        }
    }

    #[test]
    fn a_kafka_login_travels_under_tls_unless_the_file_says_otherwise() {
        let kafka = |keys: &str| {
            let text = format!("[kafka]\nbrokers = 'k:9093'\nsasl = 'plain'\n{LOGIN}{keys}");
            load(&text).unwrap().kafka.unwrap()
        };
        assert!(kafka("").certificates.is_some() && kafka("tls = false").certificates.is_none());
        assert_eq!(kafka("").login.unwrap().password.reveal(), "hunter2");
        assert!(!format!("{:?}", kafka("")).contains("hunter2"));
    }

    #[test]
    fn a_mistake_is_named_and_a_secret_in_the_wrong_place_is_not_repeated() {
        for (keys, why) in [
            ("password = 'hunter2'", "unknown key `password`"),
            ("password_env = 'hunter2'", "no environment variable"),
            ("password_file = 'hunter2'", "cannot be read"),
            ("ca_file = 'password'", "holds no certificate"),
            ("cert_file = 'cert'", "go together"),
            (
                "cert_file = 'cert'\nkey_file = 'cert'",
                "holds no private key",
            ),
            ("cert_file = 'cert'\nkey_file = 'locked'", "is encrypted"),
            (
                "cert_file = 'cert'\nkey_file = '-----BEGIN hunter2'",
                "cannot be read",
            ),
        ] {
            for table in ["[mqtt]\nurl = 'mqtts://m'", "[kafka]\nbrokers = 'k:9093'"] {
                let mistakes = load(&format!("{table}\n{keys}")).err().unwrap();
                assert!(
                    mistakes.contains(why) && !mistakes.contains("hunter2"),
                    "{mistakes}"
                );
            }
        }
    }
}
