//! What a browser holds in place of a token: a signed note that names the token, and expires.
//!
//! Nothing is stored, so a session outlives a restart and is good at each gateway that has the same
//! owner's token.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use weir_core::access::Role;
use weir_core::time::Time;

const PREFIX: &str = "weir-session.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Session {
    /// Of the token that it came from.
    pub(super) digest: [u8; 32],
    pub(super) role: Role,
    pub(super) expires: Time,
}

#[derive(Clone)]
pub(super) struct Seal(Hmac<Sha256>);

impl Seal {
    pub(super) fn new(secret: &str) -> anyhow::Result<Self> {
        // HMAC replaces a long key with its digest, and a session shows the digest of its token.
        let key = format!("weir-session-key:{secret}");
        Ok(Self(Hmac::new_from_slice(key.as_bytes())?))
    }

    pub(super) fn write(&self, session: Session) -> String {
        let (digest, expires) = (hex::encode(session.digest), session.expires.as_millis());
        let terms = format!("{PREFIX}{digest}.{}.{expires}", session.role);
        let signature = self.0.clone().chain_update(&terms).finalize();
        format!("{terms}.{}", hex::encode(signature.into_bytes()))
    }

    /// Absent unless the text is a session under this seal.
    pub(super) fn read(&self, text: &str) -> Option<Session> {
        let (terms, signature) = text.rsplit_once('.')?;
        let mut fields = terms.strip_prefix(PREFIX)?.split('.');
        let signed = self.0.clone().chain_update(terms);
        signed.verify_slice(&hex::decode(signature).ok()?).ok()?;
        Some(Session {
            digest: hex::decode(fields.next()?).ok()?.try_into().ok()?,
            role: fields.next()?.parse().ok()?,
            expires: Time::from_millis(fields.next()?.parse().ok()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unaltered_session_under_the_same_seal_is_read() {
        let seal = Seal::new("secret").expect("any key will do");
        let session = Session {
            digest: [7; 32],
            role: Role::Read,
            expires: Time::from_millis(1234),
        };
        let text = seal.write(session);
        assert_eq!(seal.read(&text), Some(session));
        assert_eq!(seal.read(&text.replace(".read.", ".operate.")), None);
        assert_eq!(seal.read(&text.replace(".1234.", ".9999.")), None);
        assert_eq!(seal.read(&text[..text.len() - 2]), None);
        let other = Seal::new("other").expect("any key will do");
        assert_eq!(other.read(&text), None);
    }
}
