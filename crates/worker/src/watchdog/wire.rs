//! What the agent and its watchdog tell each other, as lines of JSON.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;

use crate::keeper::Exit;
use crate::link::Gateway;
use crate::os::Moment;
use crate::tasks::Key;

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// The first order. The token travels here because tasks could read arguments.
    Serve {
        gateway: Gateway,
        name: String,
    },
    /// Guard a new incarnation, which has no lease yet.
    Begin {
        incarnation: u64,
    },
    Renew {
        until: Moment,
    },
    /// End the incarnation as if its lease had run out.
    Revoke,
    Start {
        key: Key,
        folder: PathBuf,
        outlives_lease: bool,
    },
    Stop {
        key: Key,
        why: Stop,
        grace: Duration,
    },
    /// Confirm a shutdown and exit.
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// Answers each renewal, which shows that the watchdog is awake.
    Renewed { until: Moment },
    /// The lease is over, and the tasks that depend on it are being killed.
    Lapsing,
    /// Those tasks have all been reported as ended.
    Lapsed,
    /// Nothing of the task runs any more.
    Ended { key: Key, end: End },
}

/// Why the worker stops a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stop {
    Cancelled,
    LeaseExpired,
    Evicted,
    /// The attempt cannot go on, for this reason.
    Broken(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum End {
    Exited(Exit),
    Stopped(Stop),
}

/// One end of the socket between the two. Sending never waits, since the other may be frozen.
pub(crate) struct Wire<Out, In> {
    outgoing: mpsc::UnboundedSender<Out>,
    incoming: Lines<BufReader<OwnedReadHalf>>,
    receives: PhantomData<In>,
}

impl<Out: Serialize + Send + 'static, In: DeserializeOwned> Wire<Out, In> {
    pub(crate) fn new(socket: UnixStream) -> Self {
        let (reader, mut writer) = socket.into_split();
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Out>();
        tokio::spawn(async move {
            while let Some(message) = queue.recv().await {
                let mut line = serde_json::to_vec(&message)?;
                line.push(b'\n');
                writer.write_all(&line).await?;
            }
            std::io::Result::Ok(())
        });
        Self {
            outgoing,
            incoming: BufReader::new(reader).lines(),
            receives: PhantomData,
        }
    }

    /// A failure closes the socket, which shows in [`Self::receive`].
    pub(crate) fn send(&self, message: Out) {
        let _ = self.outgoing.send(message);
    }

    /// `None` once the other process has gone.
    pub(crate) async fn receive(&mut self) -> Option<In> {
        serde_json::from_str(&self.incoming.next_line().await.ok()??).ok()
    }
}
