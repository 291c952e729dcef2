//! A stand-in JobManager that answers from a table.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;
use weir_flink::Client;

/// A captured response, such as `2.3.0/job-running`.
pub(crate) fn captured(name: &str) -> Value {
    let path = format!("{}/tests/fixtures/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[derive(Clone, Debug)]
pub(crate) struct Received {
    /// The request line and the headers.
    pub(crate) head: String,
    pub(crate) body: String,
}

#[derive(Default)]
pub(crate) struct State {
    /// By the end of the path: the status line with any headers, and the body.
    answers: BTreeMap<String, (String, String)>,
    /// The values of each subtask, for whichever vertex is asked.
    pub(crate) metrics: BTreeMap<String, Vec<f64>>,
    pub(crate) received: Vec<Received>,
    pub(crate) connections: usize,
}

pub(crate) struct Server {
    pub(crate) url: Url,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                shared.lock().unwrap().connections += 1;
                tokio::spawn(serve(stream, shared.clone()));
            }
        });
        let url = url.parse().unwrap();
        Self { url, state }
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(&self.url).unwrap()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn answer(&self, path_end: &str, body: impl ToString) {
        self.answer_with("200 OK", path_end, body);
    }

    pub(crate) fn answer_with(&self, status: &str, path_end: &str, body: impl ToString) {
        let answer = (status.to_owned(), body.to_string());
        self.state().answers.insert(path_end.to_owned(), answer);
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let length = head
            .lines()
            .find_map(|l| l.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).await?;
        let body = String::from_utf8_lossy(&body).into_owned();
        let (status, body) = state.lock().unwrap().respond(Received { head, body });
        let length = body.len();
        let response = format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\n\r\n{body}");
        stream.write_all(response.as_bytes()).await?;
    }
}

impl State {
    fn respond(&mut self, request: Received) -> (String, String) {
        let target = request.head.split(' ').nth(1).unwrap().to_owned();
        self.received.push(request);
        let url = Url::parse(&format!("http://127.0.0.1{target}")).unwrap();
        let ends = |end: &str| url.path().ends_with(end);
        if target.len() > 4040 {
            return ("404 Not Found".to_owned(), String::new());
        }
        if ends("/subtasks/metrics") {
            return ("200 OK".to_owned(), self.aggregates(&url).to_string());
        }
        let matches = self.answers.iter().filter(|(end, _)| ends(end));
        match matches.max_by_key(|(end, _)| end.len()) {
            Some((_, answer)) => answer.clone(),
            None => ("404 Not Found".to_owned(), String::new()),
        }
    }

    fn aggregates(&self, url: &Url) -> Value {
        let Some((_, names)) = url.query_pairs().next() else {
            return self.metrics.keys().map(|id| json!({"id": id})).collect();
        };
        let aggregate = |id| {
            let values = self.metrics.get(id)?;
            let sum: f64 = values.iter().sum();
            let max = values.iter().copied().fold(0.0, f64::max);
            Some(match sum.is_nan() {
                true => json!({"id": id, "sum": "NaN", "avg": "NaN", "max": "NaN"}),
                false => {
                    json!({"id": id, "sum": sum, "avg": sum / values.len() as f64, "max": max})
                }
            })
        };
        let all: Option<Vec<_>> = names.split(',').map(aggregate).collect();
        all.unwrap_or_default().into()
    }
}
