//! The codes of sign-in links. Each works once and briefly, so one in a history or a log is soon
//! worth nothing.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use weir_core::access;
use weir_core::time::Time;

pub const VALID_FOR: Duration = Duration::from_mins(10);
const MOST_OPEN: usize = 1024;

/// Oldest first.
#[derive(Default)]
pub(super) struct Links(Mutex<VecDeque<Link>>);

struct Link {
    /// Of the code, so the time that a look-up takes says nothing about it.
    digest: [u8; 32],
    made: Time,
    session: String,
}

impl Links {
    /// Returns the code.
    pub(super) fn add(&self, session: String, now: Time) -> String {
        let code = hex::encode(rand::random::<[u8; 16]>());
        let mut links = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if links.len() == MOST_OPEN {
            links.pop_front();
        }
        links.push_back(Link {
            digest: access::digest(&code),
            made: now,
            session,
        });
        code
    }

    /// Returns the session.
    pub(super) fn redeem(&self, code: &str, now: Time) -> Option<String> {
        let digest = access::digest(code);
        let mut links = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let position = links.iter().position(|link| link.digest == digest)?;
        let link = links.remove(position)?;
        (now.since(link.made) < VALID_FOR).then_some(link.session)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_not_for_long() {
        let (links, now) = (Links::default(), Time::from_secs(100));
        let [prompt, late] = ["a", "b"].map(|session| links.add(session.to_owned(), now));
        assert_eq!(links.redeem("guess", now), None);
        assert_eq!(links.redeem(&prompt, now).as_deref(), Some("a"));
        assert_eq!(links.redeem(&prompt, now), None);
        assert_eq!(links.redeem(&late, now + VALID_FOR), None);
    }
}
