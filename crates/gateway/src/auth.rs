//! The API can start programs, so every call needs the token.

use std::sync::Arc;

use subtle::ConstantTimeEq;
use tonic::service::Interceptor;
use tonic::{Request, Status};

#[derive(Clone)]
pub(crate) struct RequireToken(Arc<str>);

impl RequireToken {
    pub(crate) fn new(token: &str) -> Self {
        Self(token.into())
    }
}

impl Interceptor for RequireToken {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let header = request
            .metadata()
            .get("authorization")
            .and_then(|header| header.to_str().ok());
        let bearer = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match bearer {
            Some((_, token)) if token.as_bytes().ct_eq(self.0.as_bytes()).into() => Ok(request),
            Some(_) => Err(Status::unauthenticated(
                "the token is wrong; the right one is in the file `token` in the gateway's data folder",
            )),
            None => Err(Status::unauthenticated(
                "the call needs the header `authorization: Bearer TOKEN`",
            )),
        }
    }
}
