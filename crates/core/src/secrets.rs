//! Keeps secrets out of the text that Weir repeats: exceptions, standard error and paths.
//!
//! A secret is known by its place: the `user:password` of a URL, or the value of a key, variable,
//! option or parameter whose name says so. A job's own are then hidden wherever they turn up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

const HIDDEN: &str = "******";
/// Looked for in a name without its case and punctuation. They include those of Flink's own list.
const SECRET_WORDS: [&str; 17] = [
    "accesskey",
    "accountkey",
    "apikey",
    "authorization",
    "authparams",
    "basicauth",
    "credential",
    "httpheaders",
    "jaasconfig",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "servicekey",
    "signature",
    "token",
];
/// Too short to look for inside other words.
const SECRET_LAST_WORDS: [&str; 3] = ["pass", "pwd", "sig"];
/// A shorter value, hidden wherever it occurs, would only garble the text.
const SHORTEST: usize = 4;

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let joined = words.concat();
    SECRET_WORDS.iter().any(|word| joined.contains(word))
        || words
            .last()
            .is_some_and(|it| SECRET_LAST_WORDS.contains(it))
}

/// The places in a text that hold a secret, in order and apart.
fn places(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut done) = (Vec::new(), 0);
    for (at, sign) in text.bytes().enumerate() {
        if !matches!(sign, b':' | b'=') || at < done {
            continue;
        }
        let (before, after) = (&text[..at], &text[at + 1..]);
        let place = if sign == b'=' {
            let is_part = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            let name = &before[before.trim_end_matches(is_part).len()..];
            names_a_secret(name).then(|| value_in(after))
        } else {
            after.strip_prefix("//").and_then(|rest| {
                let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next()?;
                // Without a `:` it is no password but, for Azure, a container.
                let login = &authority[..authority.rfind('@')?];
                login.contains(':').then_some(2..2 + login.len())
            })
        };
        if let Some(place) = place.filter(|place| !place.is_empty()) {
            done = at + 1 + place.end;
            found.push(at + 1 + place.start..done);
        }
    }
    found
}

/// Where the value is in what follows a `=`.
fn value_in(text: &str) -> Range<usize> {
    let (start, end) = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => (1, text[1..].find(quote)),
        _ => (
            0,
            text.find(|c: char| c.is_whitespace() || "&;,\"'".contains(c)),
        ),
    };
    start..end.map_or(text.len(), |end| start + end)
}

/// Hides what any reader could tell is a secret.
pub(crate) fn mask(text: &mut String) {
    for place in places(text).into_iter().rev() {
        text.replace_range(place, HIDDEN);
    }
}

/// The secrets of one job.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(settings: &BTreeMap<String, String>, args: &[String]) -> Self {
        let options = args.iter().zip(args.iter().skip(1));
        let options = options.filter(|(name, value)| {
            name.starts_with('-') && !name.contains('=') && !value.starts_with("--")
        });
        let named = settings.iter().chain(options);
        let named = named.map(|(name, value)| (name.as_str(), value.as_str()));
        let joined = args.iter().filter_map(|arg| arg.split_once('='));
        let whole = named.chain(joined).filter(|(name, _)| names_a_secret(name));
        let mut values: Vec<_> = whole.map(|(_, value)| value).collect();
        for text in settings.values().chain(args) {
            for place in places(text) {
                values.push(&text[place.clone()]);
                values.extend(text[place].split_once(':').map(|(_, password)| password));
            }
        }
        values.retain(|it| it.len() >= SHORTEST && !["true", "false"].contains(it));
        values
            .into_iter()
            .map(str::to_owned)
            .collect::<Vec<_>>()
            .into()
    }

    pub fn hide(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, HIDDEN);
            }
            // A long exception is cut short before it gets here, perhaps within a secret.
            if let Some(head) = text.strip_suffix('…') {
                let mut starts = (SHORTEST..=secret.len())
                    .rev()
                    .filter_map(|length| secret.get(..length));
                if let Some(kept) = starts.find_map(|start| head.strip_suffix(start)) {
                    *text = format!("{kept}{HIDDEN}…");
                }
            }
        }
        mask(text);
    }

    pub fn hidden(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.hide(&mut text);
        text
    }
}

impl From<Vec<String>> for Secrets {
    fn from(mut values: Vec<String>) -> Self {
        // One may be part of another, which must not be left half shown.
        values.sort_by_key(|value| Reverse(value.len()));
        Self(values)
    }
}

impl From<Secrets> for Vec<String> {
    fn from(secrets: Secrets) -> Self {
        secrets.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_place() {
        for (text, shown) in [
            ("at s3://id:p@ss@bucket/a@b", "at s3://******@bucket/a@b"),
            (
                "db?user=me&Password=é1&x=1",
                "db?user=me&Password=******&x=1",
            ),
            (
                "required password=\"a b\";",
                "required password=\"******\";",
            ),
            ("--api-key=abc, sig=d", "--api-key=******, sig=******"),
            ("token='never closed", "token='******"),
        ] {
            assert_eq!(Secrets::default().hidden(text), shown);
        }
        for harmless in ["abfs://box@account/a", "design=1 key=2", "token=", "a://"] {
            assert_eq!(Secrets::default().hidden(harmless), harmless);
        }
    }

    #[test]
    fn a_secret_that_was_cut_short_is_hidden_too() {
        let secrets = Secrets::of(
            &BTreeMap::new(),
            &["--token".to_owned(), "0123456789".to_owned()],
        );
        assert_eq!(secrets.hidden("refused 0123456…"), "refused ******…");
    }

    #[test]
    fn a_jobs_own_secrets_are_hidden_wherever_they_turn_up() {
        let settings = [
            ("s3.secret-key", "first"),
            ("URL", "postgres://me:second@db/orders"),
            ("security.delegation.tokens.enabled", "false"),
        ];
        let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let args = [
            "--topic",
            "orders",
            "--password",
            "third",
            "--token=first one",
        ];
        let secrets = Secrets::of(&settings.into(), &args.map(str::to_owned));
        assert_eq!(
            secrets.hidden("orders: first one, first, second, third, false"),
            "orders: ******, ******, ******, ******, false"
        );
    }
}
