//! The one gate that every call passes: its token, its role, its rate, and the record of who asked.
//!
//! What a call needs follows from its `.proto`. One that is marked `NO_SIDE_EFFECTS` needs `read`,
//! `WorkerService` needs `worker`, and anything else needs `operate` and is logged.

mod layer;
mod session;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::http::HeaderMap;
use prost::Message;
use prost_types::FileDescriptorSet;
use prost_types::method_options::IdempotencyLevel;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use weir_chassis::clock;
use weir_core::access::{self, Allowance, CALLS_A_SECOND, Grant, Role};
use weir_core::time::Time;
use weir_proto::v1::worker_service_server;

use self::session::{Seal, Session};

/// As long as a turn on call.
const SESSION_LASTS: Duration = Duration::from_hours(7 * 24);

#[derive(Clone)]
pub struct Access {
    /// By digest, so the time that a look-up takes says nothing about a token.
    holders: Arc<Mutex<HashMap<[u8; 32], Holder>>>,
    /// By path, such as `/weir.v1.ControlService/ListJobs`.
    needs: Arc<HashMap<String, Role>>,
    seal: Seal,
    /// The digest of the owner's token.
    owner: [u8; 32],
}

struct Holder {
    asker: Asker,
    allowance: Allowance,
}

/// Whose token came with a request. Handlers find it among the request's extensions.
#[derive(Clone)]
pub struct Asker {
    grant: Arc<Grant>,
    revoked: CancellationToken,
    /// Set if it came as a session.
    expires: Option<Time>,
}

impl Asker {
    pub fn grant(&self) -> &Grant {
        &self.grant
    }
}

impl Access {
    /// The owner's token signs the sessions.
    pub fn new(owner: &str, grants: Vec<Grant>) -> anyhow::Result<Self> {
        let access = Self {
            holders: Arc::default(),
            needs: Arc::new(needs()?),
            seal: Seal::new(owner)?,
            owner: access::digest(owner),
        };
        access.replace(grants);
        Ok(access)
    }

    /// Puts these grants in force, and ends the open streams of all others.
    pub fn replace(&self, grants: Vec<Grant>) {
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        let mut before = std::mem::take(&mut *holders);
        for grant in grants {
            let digest = *grant.digest();
            if holders.contains_key(&digest) {
                continue;
            }
            let unchanged = before.get(&digest).map(|old| old.asker.grant()) == Some(&grant);
            let kept = unchanged.then(|| before.remove(&digest)).flatten();
            let new = || Holder {
                asker: Asker {
                    grant: Arc::new(grant),
                    revoked: CancellationToken::new(),
                    expires: None,
                },
                allowance: Allowance::default(),
            };
            holders.insert(digest, kept.unwrap_or_else(new));
        }
        for gone in before.values() {
            gone.asker.revoked.cancel();
        }
    }

    pub(crate) fn owners_session(&self, role: Role) -> String {
        self.seal.write(Session {
            digest: self.owner,
            role,
            expires: clock::now() + SESSION_LASTS,
        })
    }

    /// One that comes from another session ends with it.
    pub(crate) fn session_for(&self, asker: &Asker) -> String {
        let can_operate = asker.grant.has(Role::Operate);
        self.seal.write(Session {
            digest: *asker.grant.digest(),
            role: if can_operate {
                Role::Operate
            } else {
                Role::Read
            },
            expires: asker.expires.unwrap_or(clock::now() + SESSION_LASTS),
        })
    }

    /// The role that a gRPC call needs.
    fn needed_for(&self, path: &str) -> Role {
        self.needs.get(path).copied().unwrap_or(Role::Operate)
    }

    /// Finds the holder of a request's token or session, and counts the request.
    fn identify(&self, headers: &HeaderMap) -> Result<Asker, Status> {
        let header = headers.get("authorization");
        let (_, token) = header
            .and_then(|header| header.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| {
                Status::unauthenticated("the call needs the header `authorization: Bearer TOKEN`")
            })?;
        let session = self.seal.read(token);
        let digest = session.map_or_else(|| access::digest(token), |session| session.digest);
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        let holder = holders.get_mut(&digest).ok_or_else(|| {
            Status::unauthenticated(
                "the token is wrong; use the file `token` in the gateway's data folder, or one from `weir token create`",
            )
        })?;
        if !holder.allowance.spend(clock::now()) {
            return Err(Status::resource_exhausted(format!(
                "the token `{}` is over its limit of {CALLS_A_SECOND} calls a second",
                holder.asker.grant.name()
            )));
        }
        let Some(Session { role, expires, .. }) = session else {
            return Ok(holder.asker.clone());
        };
        let grant = holder.asker.grant.narrowed_to(role);
        let grant = (grant.filter(|_| clock::now() < expires))
            .ok_or_else(|| Status::unauthenticated("the session has ended; sign in again"))?;
        Ok(Asker {
            grant: Arc::new(grant),
            revoked: holder.asker.revoked.clone(),
            expires: Some(expires),
        })
    }
}

fn needs() -> anyhow::Result<HashMap<String, Role>> {
    let mut needs = HashMap::new();
    for file in FileDescriptorSet::decode(weir_proto::DESCRIPTORS)?.file {
        for service in &file.service {
            let name = format!("{}.{}", file.package(), service.name());
            for method in &service.method {
                let level = method.options.as_ref().map(|it| it.idempotency_level());
                let role = if name == worker_service_server::SERVICE_NAME {
                    Role::Worker
                } else if level == Some(IdempotencyLevel::NoSideEffects) {
                    Role::Read
                } else {
                    Role::Operate
                };
                needs.insert(format!("/{name}/{}", method.name()), role);
            }
        }
    }
    Ok(needs)
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;

    fn bearing(token: &str) -> HeaderMap {
        let value = format!("Bearer {token}").parse().expect("a header");
        HeaderMap::from_iter([(axum::http::header::AUTHORIZATION, value)])
    }

    #[test]
    fn a_call_that_nobody_classified_needs_operate() {
        let access = Access::new("a", Vec::new()).expect("the descriptors are valid");
        for (path, role) in [
            ("/weir.v1.ControlService/ListJobs", Role::Read),
            ("/weir.v1.ControlService/CancelJob", Role::Operate),
            ("/weir.v1.WorkerService/Attach", Role::Worker),
            ("/weir.v1.NewService/ListThings", Role::Operate),
        ] {
            assert_eq!(access.needed_for(path), role, "{path}");
        }
    }

    #[test]
    fn a_session_has_no_more_rights_than_its_token_and_ends_with_it() {
        let grants = |role| {
            let kim = Grant::new("kim", role, access::digest("b")).expect("a valid name");
            vec![Grant::owner("a"), kim]
        };
        let access = Access::new("a", grants(Role::Operate)).expect("valid descriptors");
        let ask = |token: &str| access.identify(&bearing(token));
        let rights = |token: &str| {
            ask(token)
                .ok()
                .map(|it| Role::ALL.map(|role| it.grant.has(role)))
        };
        let open = |token: &str| access.session_for(&ask(token).expect("it is valid"));

        assert_eq!(rights(&open("a")), Some([true, true, false]));
        let reader = access.owners_session(Role::Read);
        assert_eq!(rights(&reader), Some([true, false, false]));
        assert_eq!(open(&reader), reader, "it cannot widen or renew itself");

        let kims = open("b");
        assert_eq!(rights(&kims), Some([true, true, false]));
        access.replace(grants(Role::Read));
        assert_eq!(rights(&kims), None);

        let expired = Session {
            digest: access.owner,
            role: Role::Read,
            expires: clock::now(),
        };
        assert_eq!(rights(&access.seal.write(expired)), None);
    }

    #[test]
    fn a_token_over_its_rate_leaves_the_others_theirs() {
        let other = Grant::new("other", Role::Read, access::digest("b")).expect("a valid name");
        let access = Access::new("a", vec![Grant::owner("a"), other]).expect("valid descriptors");
        let headers = bearing("a");
        let refusal = (0..1_000_000).find_map(|_| access.identify(&headers).err());
        assert_eq!(refusal.map(|it| it.code()), Some(Code::ResourceExhausted));
        assert!(access.identify(&bearing("b")).is_ok());
    }
}
