//! The configuration reference, as Markdown.

use super::table::{GROUPS, Key, PLUGIN_PREFIXES, UNSUPPORTED};

/// A section for each group of keys, and one for the keys that Weir does not support.
pub fn reference() -> String {
    let mut text = String::new();
    for (_, heading, keys) in GROUPS {
        text +=
            &format!("### {heading}\n\n| Key | Default | Takes | Meaning |\n|---|---|---|---|\n");
        text.extend(keys.iter().map(row));
        text += "\n";
    }
    text += "### Not supported\n\nThese settings of Flink's autoscaler, after `job.autoscaler.`, are ignored with a warning:\n\n";
    text.extend(UNSUPPORTED.iter().map(|name| format!("- `{name}`\n")));
    text.extend(
        PLUGIN_PREFIXES
            .iter()
            .map(|prefix| format!("- `{prefix}*`\n")),
    );
    text
}

fn row(key: &Key) -> String {
    let default = match key.default {
        "" => String::new(),
        default => format!("`{default}`"),
    };
    let alias = key
        .alias
        .map_or_else(String::new, |alias| format!(" Older name: `{alias}`."));
    format!(
        "| `{}` | {default} | {} | {}{alias} |\n",
        key.name, key.kind, key.doc
    )
}
