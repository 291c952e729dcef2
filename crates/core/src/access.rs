//! Who may ask what, and how often.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::time::Time;

/// The name under which the data folder's own token asks.
pub const OWNER: &str = "owner";
pub const CALLS_A_SECOND: u32 = 500;
/// Enough for every worker of a large pool to reconnect at once under one token.
pub const BURST_CALLS: u32 = 5_000;
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    /// Includes reading.
    Operate,
    Worker,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Read, Self::Operate, Self::Worker];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Operate => "operate",
            Self::Worker => "worker",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Role {
    type Err = GrantError;

    fn from_str(text: &str) -> Result<Self, GrantError> {
        let mut roles = Self::ALL.into_iter();
        roles
            .find(|role| role.name() == text)
            .ok_or(GrantError::Role)
    }
}

/// No variant repeats the text, which may be a token that was pasted by mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GrantError {
    #[error("expected NAME ROLE SHA256")]
    Shape,
    #[error(
        "a token's name has 1 to {MAX_NAME_BYTES} bytes, no space or `#`, and is not `{OWNER}`"
    )]
    Name,
    #[error("the role is one of read, operate and worker")]
    Role,
    #[error("expected the token's SHA-256, as 64 hex digits")]
    Digest,
}

/// What one token allows. Only its digest is kept, so a list of grants is no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    name: String,
    /// Absent for the owner, who has every role.
    role: Option<Role>,
    digest: [u8; 32],
}

pub fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

impl Grant {
    pub fn owner(token: &str) -> Self {
        Self {
            name: OWNER.to_owned(),
            role: None,
            digest: digest(token),
        }
    }

    pub fn new(name: &str, role: Role, digest: [u8; 32]) -> Result<Self, GrantError> {
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || c == '#';
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(is_odd) || name == OWNER {
            return Err(GrantError::Name);
        }
        Ok(Self {
            name: name.to_owned(),
            role: Some(role),
            digest,
        })
    }

    /// Reads a line of a tokens file: `NAME ROLE SHA256`, or nothing but a `#` comment.
    pub fn parse(line: &str) -> Result<Option<Self>, GrantError> {
        let before_comment = line.split('#').next().unwrap_or_default();
        let (name, role, digits) = match before_comment.split_whitespace().collect::<Vec<_>>()[..] {
            [] => return Ok(None),
            [name, role, digits] => (name, role.parse()?, digits),
            _ => return Err(GrantError::Shape),
        };
        let mut digest = [0; 32];
        hex::decode_to_slice(digits, &mut digest).map_err(|_| GrantError::Digest)?;
        Self::new(name, role, digest).map(Some)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn role_name(&self) -> &'static str {
        self.role.map_or(OWNER, Role::name)
    }

    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }

    pub fn has(&self, needed: Role) -> bool {
        self.role
            .is_none_or(|role| role == needed || (role, needed) == (Role::Operate, Role::Read))
    }

    /// The same holder with only this role, if it has it.
    pub fn narrowed_to(&self, role: Role) -> Option<Self> {
        self.has(role).then(|| Self {
            role: Some(role),
            ..self.clone()
        })
    }

    /// A worker's token bears the name of its worker, or a pattern such as `pool-*`.
    pub fn speaks_for(&self, worker: &str) -> bool {
        self.role
            .is_none_or(|role| role == Role::Worker && WildMatch::new(&self.name).matches(worker))
    }
}

/// Its line in a tokens file.
impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digest = hex::encode(self.digest);
        write!(f, "{} {} {digest}", self.name, self.role_name())
    }
}

/// One token's use of its calls, as a leaky bucket.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// How long the calls so far take to drain, as of `at`.
    backlog: Duration,
    at: Time,
}

impl Allowance {
    /// Whether one more call is within the limit. If so, it is counted.
    pub fn spend(&mut self, now: Time) -> bool {
        let cost = Duration::from_secs(1) / CALLS_A_SECOND;
        self.backlog = self.backlog.saturating_sub(now.since(self.at));
        self.at = now;
        let allowed = self.backlog + cost <= cost * BURST_CALLS;
        if allowed {
            self.backlog += cost;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(name: &str, role: Role) -> Grant {
        Grant::new(name, role, digest("token")).expect("a valid name")
    }

    #[test]
    fn each_role_has_only_its_own_rights() {
        let rights = |grant: Grant| Role::ALL.map(|role| grant.has(role));
        assert_eq!(rights(grant("a", Role::Read)), [true, false, false]);
        assert_eq!(rights(grant("a", Role::Operate)), [true, true, false]);
        assert_eq!(rights(grant("a", Role::Worker)), [false, false, true]);
        assert_eq!(rights(Grant::owner("token")), [true, true, true]);
    }

    #[test]
    fn a_worker_token_speaks_only_for_its_name() {
        assert!(grant("one", Role::Worker).speaks_for("one"));
        assert!(!grant("one", Role::Worker).speaks_for("one-more"));
        assert!(grant("pool-*", Role::Worker).speaks_for("pool-7"));
        assert!(!grant("one", Role::Operate).speaks_for("one"));
    }

    #[test]
    fn a_grant_is_read_back_from_its_line() {
        let grant = grant("김", Role::Operate);
        let line = format!("  {grant} # on call\r");
        assert_eq!(Grant::parse(&line), Ok(Some(grant)));
        assert_eq!(Grant::parse("# nothing"), Ok(None));
        assert_eq!(Grant::parse("a read"), Err(GrantError::Shape));
        assert_eq!(Grant::parse("a root 00"), Err(GrantError::Role));
        assert_eq!(Grant::parse("a read hunter2"), Err(GrantError::Digest));
        let owner = Grant::owner("token").to_string();
        assert!(Grant::parse(&owner).is_err());
    }

    #[test]
    fn after_a_burst_calls_are_let_through_at_the_steady_rate() {
        let mut allowance = Allowance::default();
        let mut let_through = |secs| {
            let tries = 0..2 * BURST_CALLS;
            tries
                .filter(|_| allowance.spend(Time::from_secs(secs)))
                .count() as u32
        };
        assert_eq!(let_through(100), BURST_CALLS);
        assert_eq!(let_through(101), CALLS_A_SECOND);
        // The clock was set back.
        assert_eq!(let_through(50), 0);
        assert_eq!(let_through(51), CALLS_A_SECOND);
    }
}
