//! Operations and savepoints.

use weir_core::coordination::{Operation, OperationKind, Outcome, Savepoint};
use weir_core::secrets::Secrets;

use crate::v1;
use crate::wire::{self, same_variants};

same_variants!(OperationKind, v1::OperationKind: Start, Upgrade, Savepoint, Suspend, Resume);
same_variants!(Outcome, v1::Outcome: Pending, Succeeded, Failed);

/// A folder's URL may hold a password.
fn shown(path: &str) -> String {
    Secrets::default().hidden(path)
}

impl From<&Operation> for v1::Operation {
    fn from(operation: &Operation) -> Self {
        Self {
            serial: operation.serial,
            kind: v1::OperationKind::from(operation.kind).into(),
            start_time: Some(wire::timestamp(operation.started)),
            outcome: v1::Outcome::from(operation.outcome).into(),
            reason: operation.reason.as_ref().map(Into::into),
            savepoint: operation.savepoint.as_deref().map(shown),
        }
    }
}

impl From<&Savepoint> for v1::Savepoint {
    fn from(savepoint: &Savepoint) -> Self {
        Self {
            path: shown(&savepoint.path),
            time: Some(wire::timestamp(savepoint.taken)),
        }
    }
}
