//! A network path that a test can cut.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Forwards TCP connections. While it is cut they stay open and carry nothing, as when a cable is pulled.
pub struct Proxy {
    pub address: String,
    cut: watch::Sender<bool>,
}

impl Proxy {
    pub async fn to(target: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("an address").to_string();
        let (cut, is_cut) = watch::channel(false);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, target.clone(), is_cut.clone()));
            }
        });
        Self { address, cut }
    }

    pub fn cut(&self) {
        self.cut.send_replace(true);
    }

    /// What was held up is now delivered, late.
    pub fn mend(&self) {
        self.cut.send_replace(false);
    }
}

async fn forward(
    mut client: TcpStream,
    target: String,
    mut cut: watch::Receiver<bool>,
) -> Option<()> {
    let mut server = TcpStream::connect(target).await.ok()?;
    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        cut.wait_for(|cut| !cut).await.ok()?;
        tokio::select! {
            biased;
            changed = cut.changed() => changed.ok()?,
            _ = &mut copying => return None,
        }
    }
}
