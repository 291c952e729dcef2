//! Commands that answer each line of their input with a line of JSON.

use std::io::{self, BufRead, BufReader, BufWriter, Read, StdinLock, StdoutLock, Write};
use std::path::Path;

use anyhow::ensure;
use serde::Serialize;
use serde_json::json;

use crate::text_file::{self, MAX_RECORDS_MIB};

/// What a pipe holds.
const BUFFER_BYTES: usize = 64 << 10;

/// Standard input and output. Replies are written together while more input is at hand.
pub(super) struct Filter(BufReader<Streams>);

struct Streams {
    input: StdinLock<'static>,
    output: BufWriter<StdoutLock<'static>>,
}

impl Read for Streams {
    /// The caller may wait for its replies before it sends more.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.output.flush()?;
        self.input.read(buffer)
    }
}

impl Filter {
    pub(super) fn new() -> Self {
        let streams = Streams {
            input: io::stdin().lock(),
            output: BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock()),
        };
        Self(BufReader::with_capacity(BUFFER_BYTES, streams))
    }

    /// Replaces `line` with the next one, or with its first `limit` bytes. False at the end.
    pub(super) fn read(&mut self, line: &mut Vec<u8>, limit: u64) -> io::Result<bool> {
        line.clear();
        Ok((&mut self.0).take(limit).read_until(b'\n', line)? > 0)
    }

    pub(super) fn skip_rest_of_line(&mut self) -> io::Result<()> {
        self.0.skip_until(b'\n').map(drop)
    }

    pub(super) fn reply(&mut self, reply: &impl Serialize) -> io::Result<()> {
        let output = &mut self.0.get_mut().output;
        serde_json::to_writer(&mut *output, reply)?;
        output.write_all(b"\n")
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.0.into_inner().output.flush()
    }
}

/// Prints the answer or the error for each line that is not blank; `answer` also gets its number.
/// With no path, or `-`, the lines come from standard input.
pub(super) fn answer_cases<Answer: Serialize>(
    path: Option<&Path>,
    answer: impl Fn(usize, &str) -> anyhow::Result<Answer>,
) -> anyhow::Result<()> {
    let reply = |filter: &mut Filter, number, line: &str| match line.trim() {
        "" => Ok(()),
        line => match answer(number, line) {
            Ok(answer) => filter.reply(&answer),
            Err(error) => filter.reply(&json!({"error": format!("line {number}: {error}")})),
        },
    };
    let mut filter = Filter::new();
    if let Some(path) = path.filter(|path| *path != Path::new("-")) {
        for (number, line) in (1..).zip(text_file::read_records(path)?.lines()) {
            reply(&mut filter, number, line)?;
        }
    } else {
        let (mut line, mut number, limit) = (Vec::new(), 0, MAX_RECORDS_MIB << 20);
        while filter.read(&mut line, limit + 1)? {
            number += 1;
            ensure!(
                line.len() as u64 <= limit,
                "line {number} is longer than {MAX_RECORDS_MIB} MiB"
            );
            reply(&mut filter, number, &encoding_rs::UTF_8.decode(&line).0)?;
        }
    }
    Ok(filter.finish()?)
}
