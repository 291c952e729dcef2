//! What a written key means.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::kind::Kind;
use super::table::{self, Group, Key, OPERATOR_PREFIX, PLUGIN_PREFIXES, UNSUPPORTED};

const AUTOSCALER: &str = "job.autoscaler.";
const OWNED_PREFIXES: [&str; 3] = ["restart-strategy.", AUTOSCALER, "weir."];
pub(super) const CLUSTERS: &str = "weir.clusters.";
pub(super) const RULES: &str = "weir.rules.";

/// Stands for a value that Weir does not keep, since it may be a secret.
const HIDDEN: &str = "******";
/// A key this few edits from a known one is taken for a slip of the hand.
const TYPO_EDITS: usize = 2;
/// No known key is near this long, and comparing takes time in proportion.
const MAX_COMPARED: usize = 100;

#[derive(Clone, Copy, Debug)]
pub(super) struct Known {
    pub key: &'static Key,
    pub group: Group,
    /// Of several spellings in one place, the lowest rank wins.
    pub rank: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Meaning {
    Known(Known),
    Unsupported,
    /// A parameter of a plugin of Flink's autoscaler.
    Plugin,
    /// Under a prefix of Weir's, or nearly one of its keys.
    Unknown,
    /// None of Weir's business.
    Foreign,
}

static SPELLINGS: LazyLock<BTreeMap<&str, Known>> = LazyLock::new(|| {
    let mut spellings = BTreeMap::new();
    for (group, key) in table::all() {
        spellings.insert(
            key.name,
            Known {
                key,
                group,
                rank: 0,
            },
        );
        spellings.extend(key.alias.map(|alias| {
            (
                alias,
                Known {
                    key,
                    group,
                    rank: 2,
                },
            )
        }));
    }
    spellings
});

fn without_operator_prefix(written: &str) -> &str {
    written
        .strip_prefix(OPERATOR_PREFIX)
        .filter(|rest| rest.starts_with(AUTOSCALER))
        .unwrap_or(written)
}

/// Splits the key of a cluster or a rule into its prefix, the name and the field.
///
/// A cluster's name may hold dots, as host names do. A rule's may not, since its fields do.
pub(super) fn split_named(written: &str) -> Option<(&'static str, &str, &str)> {
    if let Some(rest) = written.strip_prefix(CLUSTERS) {
        let (name, field) = rest.rsplit_once('.')?;
        return Some((CLUSTERS, name, field));
    }
    let (name, field) = written.strip_prefix(RULES)?.split_once('.')?;
    Some((RULES, name, field))
}

/// For `weir.rules.NAME.config.KEY`, the `KEY`. Any other key stands for itself.
pub(super) fn innermost(written: &str) -> &str {
    match split_named(written) {
        Some((RULES, _, field)) => field.strip_prefix("config.").unwrap_or(written),
        _ => written,
    }
}

pub(super) fn meaning(written: &str) -> Meaning {
    let plain = without_operator_prefix(written);
    let known = match split_named(plain) {
        Some((prefix, _, field)) => SPELLINGS.get(format!("{prefix}NAME.{field}").as_str()),
        None => SPELLINGS.get(plain),
    };
    if let Some(&known) = known {
        let rank = known.rank + u8::from(plain != written);
        return Meaning::Known(Known { rank, ..known });
    }
    match plain.strip_prefix(AUTOSCALER) {
        Some(rest) if UNSUPPORTED.contains(&rest) => Meaning::Unsupported,
        Some(rest)
            if PLUGIN_PREFIXES
                .iter()
                .any(|prefix| rest.starts_with(prefix)) =>
        {
            Meaning::Plugin
        }
        _ if OWNED_PREFIXES
            .iter()
            .any(|prefix| plain.starts_with(prefix))
            || is_typo(plain) =>
        {
            Meaning::Unknown
        }
        _ => Meaning::Foreign,
    }
}

/// The type of a key's value, inside a rule too.
pub(super) fn kind_of(written: &str) -> Option<Kind> {
    match meaning(innermost(written)) {
        Meaning::Known(known) => Some(known.key.kind),
        _ => None,
    }
}

pub(super) fn is_foreign(written: &str) -> bool {
    matches!(meaning(written), Meaning::Foreign)
}

/// Whether a key is one that a Flink cluster itself never reads.
pub(crate) fn is_scaling_or_own(written: &str) -> bool {
    written.starts_with("weir.") || without_operator_prefix(written).starts_with(AUTOSCALER)
}

/// A value as Weir keeps it: hidden, unless the key is one whose values are no secret.
pub(super) fn kept_value<'a>(written: &str, value: &'a str) -> &'a str {
    let key = innermost(written);
    match meaning(key) {
        Meaning::Known(_) | Meaning::Unsupported => value,
        Meaning::Unknown if is_typo(without_operator_prefix(key)) => value,
        _ => HIDDEN,
    }
}

/// A value as it may be shown.
pub(super) fn shown_value(written: &str, value: &str) -> String {
    let key = innermost(written);
    let kind = match meaning(key) {
        Meaning::Unknown => kind_of(&nearest_key(key)),
        _ => kind_of(key),
    };
    match kind {
        Some(Kind::Secret | Kind::SecretUrls) if !value.is_empty() => HIDDEN.to_owned(),
        _ => without_credentials(value),
    }
}

/// Hides the `user:password` of a URL, whether or not the rest of it is valid.
fn without_credentials(value: &str) -> String {
    let Some((front, host)) = value
        .rsplit_once('@')
        .filter(|(front, _)| front.contains(':'))
    else {
        return value.to_owned();
    };
    match front.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://{HIDDEN}@{host}"),
        None => format!("{HIDDEN}@{host}"),
    }
}

fn is_typo(written: &str) -> bool {
    let written = written.to_ascii_lowercase();
    // The cheap tests spare nearly all of a long file's keys the full comparison.
    let starts_alike = |prefix: &&str| {
        let start = written.get(..prefix.len()).unwrap_or(&written);
        start.bytes().next() == prefix.bytes().next()
            && strsim::osa_distance(start, prefix) <= 2 * TYPO_EDITS
    };
    OWNED_PREFIXES.iter().any(starts_alike)
        && SPELLINGS.keys().any(|known| {
            known.len().abs_diff(written.len()) <= TYPO_EDITS
                && strsim::osa_distance(known, &written) <= TYPO_EDITS
        })
}

/// The candidate that is the fewest edits from `written`.
pub(crate) fn nearest<T: AsRef<str>>(
    written: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Option<T> {
    let written: String = written.chars().take(MAX_COMPARED).collect();
    let written = written.to_lowercase();
    candidates
        .into_iter()
        .min_by_key(|candidate| strsim::osa_distance(&written, candidate.as_ref()))
}

pub(super) fn nearest_key(written: &str) -> String {
    if let Some((prefix, name, field)) = split_named(written) {
        let fields: &[&str] = match prefix {
            CLUSTERS => &[
                "url",
                "elastic",
                "token",
                "token-file",
                "ca-file",
                "identity-file",
            ],
            _ if field.contains('.') => &["config.KEY"],
            _ => &["cluster", "job", "config.KEY"],
        };
        let field = nearest(field, fields).unwrap_or(&"");
        return format!("{prefix}{name}.{field}");
    }
    let supported = SPELLINGS.keys().map(|name| (*name).to_owned());
    let unsupported = UNSUPPORTED.iter().map(|rest| format!("{AUTOSCALER}{rest}"));
    nearest(
        without_operator_prefix(written),
        supported.chain(unsupported),
    )
    .unwrap_or_default()
}
