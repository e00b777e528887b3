//! Limits how fast secrets can be guessed.
//!
//! A guess is charged before it is checked, so guesses sent together count too, and a right one is
//! refunded. The tightest limit is for one name from one address, so a guesser elsewhere does not
//! easily lock its owner out.

use std::collections::HashMap;
use std::net::IpAddr;

const MOST_ACCOUNTS: usize = 50_000;

/// What guesses are charged to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    NameFrom(String, IpAddr),
    Name(String),
    PasswordsFrom(IpAddr),
    TokensFrom(IpAddr),
}

impl Account {
    pub fn of_password(name: &str, peer: IpAddr) -> [Self; 3] {
        let name = format!("{name:.64}");
        [
            Self::NameFrom(name.clone(), peer),
            Self::Name(name),
            Self::PasswordsFrom(peer),
        ]
    }

    /// The guesses at once, and the seconds between further ones.
    fn allowance(&self) -> (i64, i64) {
        match self {
            Self::NameFrom(..) => (5, 30),
            Self::Name(_) => (30, 10),
            Self::PasswordsFrom(_) | Self::TokensFrom(_) => (30, 2),
        }
    }
}

/// When each account will have paid off its guesses.
#[derive(Default)]
pub(crate) struct Guesses(HashMap<Account, i64>);

impl Guesses {
    /// Fails with the seconds to wait.
    pub fn charge(&mut self, accounts: &[Account], now_s: i64) -> Result<(), i64> {
        if self.0.len() >= MOST_ACCOUNTS {
            self.0.retain(|_, paid_s| *paid_s > now_s);
        }
        let wait_s = |account: &Account| {
            let (burst, every_s) = account.allowance();
            match self.0.get(account) {
                Some(paid_s) => paid_s - now_s - (burst - 1) * every_s,
                None if self.0.len() >= MOST_ACCOUNTS => every_s,
                None => 0,
            }
        };
        if let Some(wait_s @ 1..) = accounts.iter().map(wait_s).max() {
            return Err(wait_s);
        }
        for account in accounts {
            let paid_s = self.0.entry(account.clone()).or_default();
            *paid_s = now_s.max(*paid_s) + account.allowance().1;
        }
        Ok(())
    }

    pub fn refund(&mut self, accounts: &[Account]) {
        for account in accounts {
            if let Some(paid_s) = self.0.get_mut(account) {
                *paid_s -= account.allowance().1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_guesses_slow_down_their_sender_and_right_ones_cost_nothing() {
        let from = |host: u8| Account::of_password("anna", [10, 0, 0, host].into());
        let mut guesses = Guesses::default();
        for _ in 0..100 {
            guesses.charge(&from(1), 0).unwrap();
            guesses.refund(&from(1));
        }
        let mut passed = |host, now_s| {
            (0..100)
                .filter(|_| guesses.charge(&from(host), now_s).is_ok())
                .count()
        };
        assert_eq!([passed(1, 0), passed(1, 29), passed(1, 30)], [5, 0, 1]);
        assert_eq!(passed(2, 30), 5);
        let from_many: usize = (3..200).map(|host| passed(host, 30)).sum();
        assert_eq!(from_many, 22);
    }
}
