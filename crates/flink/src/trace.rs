//! Java stack traces, reduced to what a person needs.

use weir_core::text::clip;

const LONGEST_LINE: usize = 300;

/// Classes that only carry another exception's text.
const WRAPPERS: [&str; 3] = [
    "org.apache.flink.runtime.rest.handler.RestHandlerException: ",
    "org.apache.flink.util.SerializedThrowable: ",
    "java.util.concurrent.CompletionException: ",
];

/// The innermost exception as one short, printable line.
pub(crate) fn innermost_cause(trace: &str) -> String {
    let mut causes = trace.lines().filter_map(|l| l.strip_prefix("Caused by: "));
    // Below a bad setting's exception there is only a parser's, which does not name the key.
    let bad_setting = causes.clone().find(|l| l.contains("Could not parse value"));
    let mut line = bad_setting
        .or_else(|| causes.next_back())
        .or_else(|| trace.lines().find(|line| !is_preamble(line)))
        .unwrap_or("no cause given");
    while let Some(inner) = WRAPPERS.iter().find_map(|class| line.strip_prefix(class)) {
        line = inner;
    }
    short_line(line, LONGEST_LINE)
}

/// Text from a job on one line of at most `longest` characters.
pub(crate) fn short_line(text: &str, longest: usize) -> String {
    clip(text, longest).replace(char::is_control, " ")
}

fn is_preamble(line: &str) -> bool {
    matches!(
        line,
        "" | "Internal server error." | "<Exception on server side:"
    )
}
