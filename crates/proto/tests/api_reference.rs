//! Makes `docs/api.md` from the protos' own comments, and fails if the page is out of date.

use std::collections::BTreeMap;
use std::fmt::{Result, Write};
use std::{env, fs};

use prost_reflect::{
    DescriptorPool, EnumDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor,
    ServiceDescriptor,
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/api.md");
const PACKAGE: &str = "weir.v1.";
const HEAD: &str = "# API reference

Generated from [`proto/weir/v1`](../proto/weir/v1) by
`WEIR_UPDATE_DOCS=1 cargo test --workspace --test api_reference`.
[Running Weir](running.md#the-api) shows how to connect.
";

/// The comment above the item at `path`.
fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let locations = file
        .file_descriptor_proto()
        .source_code_info
        .iter()
        .flat_map(|info| &info.location);
    let text = locations
        .filter(|location| location.path == path)
        .find_map(|location| location.leading_comments.as_deref());
    text.unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn in_cell(text: &str) -> String {
    text.replace('|', "\\|")
}

fn link(full_name: &str) -> String {
    match full_name.strip_prefix(PACKAGE) {
        Some(name) => format!("[{name}](#{})", name.replace('.', "").to_lowercase()),
        None => full_name.trim_start_matches("google.protobuf.").to_owned(),
    }
}

fn type_name(kind: &Kind) -> String {
    match kind {
        Kind::Message(entry) if entry.is_map_entry() => {
            format!(
                "map of {} to {}",
                type_name(&entry.map_entry_key_field().kind()),
                type_name(&entry.map_entry_value_field().kind())
            )
        }
        Kind::Message(message) => link(message.full_name()),
        Kind::Enum(choices) => link(choices.full_name()),
        scalar => format!("{scalar:?}"),
    }
}

fn field_type(field: &FieldDescriptor) -> String {
    let name = type_name(&field.kind());
    match field.containing_oneof() {
        Some(_) if field.field_descriptor_proto().proto3_optional() => format!("optional {name}"),
        Some(oneof) => format!("{name}, one of `{}`", oneof.name()),
        None if field.is_list() => format!("list of {name}"),
        None => name,
    }
}

/// Adds the types that a client meets through `kind`.
fn reach(kind: Kind, types: &mut BTreeMap<String, Kind>) {
    match &kind {
        Kind::Message(entry) if entry.is_map_entry() => {
            reach(entry.map_entry_value_field().kind(), types)
        }
        Kind::Message(message) => {
            if let Some(name) = message.full_name().strip_prefix(PACKAGE)
                && types.insert(name.to_owned(), kind.clone()).is_none()
            {
                message
                    .fields()
                    .for_each(|field| reach(field.kind(), types));
            }
        }
        Kind::Enum(choices) => types.extend(
            choices
                .full_name()
                .strip_prefix(PACKAGE)
                .map(|name| (name.to_owned(), kind.clone())),
        ),
        _ => {}
    }
}

fn heading(page: &mut String, title: &str, text: &str) -> Result {
    writeln!(page, "\n{title}")?;
    if text.is_empty() {
        Ok(())
    } else {
        writeln!(page, "\n{text}")
    }
}

fn write_service(page: &mut String, service: &ServiceDescriptor) -> Result {
    let file = service.parent_file();
    heading(
        page,
        &format!("## {}", service.name()),
        &comment(&file, service.path()),
    )?;
    writeln!(
        page,
        "\n| Call | Request | Response | Notes |\n|---|---|---|---|"
    )?;
    for method in service.methods() {
        let side = |streams, message: MessageDescriptor| {
            format!(
                "{}{}",
                if streams { "stream of " } else { "" },
                link(message.full_name())
            )
        };
        let (request, response) = (
            side(method.is_client_streaming(), method.input()),
            side(method.is_server_streaming(), method.output()),
        );
        writeln!(
            page,
            "| `{}` | {request} | {response} | {} |",
            method.name(),
            in_cell(&comment(&file, method.path()))
        )?;
    }
    Ok(())
}

fn write_message(page: &mut String, name: &str, message: &MessageDescriptor) -> Result {
    let file = message.parent_file();
    heading(
        page,
        &format!("### {name}"),
        &comment(&file, message.path()),
    )?;
    if message.fields().len() == 0 {
        return writeln!(page, "\nIt has no fields.");
    }
    writeln!(page, "\n| Field | Type | Notes |\n|---|---|---|")?;
    message.fields().try_for_each(|field| {
        writeln!(
            page,
            "| `{}` | {} | {} |",
            field.name(),
            field_type(&field),
            in_cell(&comment(&file, field.path()))
        )
    })
}

fn write_enum(page: &mut String, name: &str, choices: &EnumDescriptor) -> Result {
    let file = choices.parent_file();
    heading(
        page,
        &format!("### {name}"),
        &comment(&file, choices.path()),
    )?;
    writeln!(page, "\n| Value | Notes |\n|---|---|")?;
    let mut used = choices.values().filter(|value| value.number() != 0);
    used.try_for_each(|value| {
        writeln!(
            page,
            "| `{}` | {} |",
            value.name(),
            in_cell(&comment(&file, value.path()))
        )
    })
}

#[test]
fn the_api_reference_is_up_to_date() -> Result {
    let pool = DescriptorPool::decode(weir_proto::DESCRIPTORS).unwrap();
    let (mut page, mut types) = (HEAD.to_owned(), BTreeMap::new());
    for service in pool.services() {
        write_service(&mut page, &service)?;
        for message in service
            .methods()
            .flat_map(|method| [method.input(), method.output()])
        {
            reach(Kind::Message(message), &mut types);
        }
    }
    heading(&mut page, "## Types", "")?;
    for (name, kind) in &types {
        match kind {
            Kind::Message(message) => write_message(&mut page, name, message)?,
            Kind::Enum(choices) => write_enum(&mut page, name, choices)?,
            _ => {}
        }
    }
    if env::var_os("WEIR_UPDATE_DOCS").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == page,
        "docs/api.md is out of date; its top says how to make it"
    );
    Ok(())
}
