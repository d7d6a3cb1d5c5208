//! Renders the tables of `docs/settings.md`, and fails while that page differs from them.

use std::fmt::Write;

use super::schema::{Effect, Kind, Setting};
use super::{broker, group, kafka_only, topic};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
const MARKER: &str = "<!-- The rest is generated from src/settings. \
                      To refresh it: UPDATE_DOCS=1 cargo test --lib settings::manual -->\n";

#[test]
fn the_settings_page_matches_the_tables() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(MARKER).expect("the page has its marker");
    let fresh = format!("{prose}{MARKER}{}", tables().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &fresh).unwrap();
    } else {
        assert!(page == fresh, "docs/settings.md is stale: UPDATE_DOCS=1 cargo test --lib settings::manual");
    }
}

fn tables() -> Result<String, std::fmt::Error> {
    let mut page = String::new();
    for (heading, rows) in broker::SECTIONS {
        writeln!(page, "\n## {heading}\n\n| Key | Default | Values | Meaning |\n|---|---|---|---|")?;
        for row in rows.iter().filter(|row| row.effect != Effect::Inert) {
            let cap = if row.effect == Effect::Capped { "; a lone broker caps it at 1" } else { "" };
            let values = values(row.kind) + cap;
            let (keys, help) = (code(row.spellings()), row.help);
            let note = if row.is_dynamic { " It can be changed while the broker runs." } else { "" };
            writeln!(page, "| {keys} | {} | {values} | {help}{note} |", default(row))?;
        }
    }
    let split = |table: &'static [Setting]| -> (Vec<&Setting>, Vec<&Setting>) {
        table.iter().partition(|row| row.effect == Effect::Inert)
    };
    let ((inert, applied), (inert_of_group, of_group)) = (split(topic::TABLE), split(group::TABLE));
    let sections = [
        (
            "Topic configs",
            "A topic that does not set a key takes the first of its broker keys that is set.",
            applied,
        ),
        (
            "Topic configs without effect",
            "These are checked, stored and described, since applications set them.",
            inert,
        ),
        (
            "Group configs",
            "A value must also lie within the broker's `min.` and `max.` keys for it.",
            of_group,
        ),
        ("Group configs without effect", "These too are checked, stored and described.", inert_of_group),
    ];
    for (heading, lead, rows) in sections {
        writeln!(page, "\n## {heading}\n\n{lead}\n")?;
        writeln!(page, "| Key | Broker keys | Default | Values | Meaning |\n|---|---|---|---|---|")?;
        for row in rows {
            let (name, help) = (row.name, row.help);
            let fallbacks = code(row.fallbacks.iter().map(|(name, _)| *name));
            writeln!(page, "| `{name}` | {fallbacks} | {} | {} | {help} |", default(row), values(row.kind))?;
        }
    }
    let lead = "Kafka lets these change while it runs, so they are checked, stored and described.";
    writeln!(page, "\n## Broker configs without effect\n\n{lead}\n\n| Keys | Meaning |\n|---|---|")?;
    for rows in kafka_only::DYNAMIC.chunk_by(|one, next| one.help == next.help) {
        writeln!(page, "| {} | {} |", code(rows.iter().map(|row| row.name)), rows[0].help)?;
    }
    Ok(page)
}

fn code<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

fn default(row: &Setting) -> String {
    code(row.default.filter(|default| !default.is_empty()))
}

fn values(kind: Kind) -> String {
    match kind {
        Kind::Int(i32::MIN, i32::MAX) => "int".to_owned(),
        Kind::Int(min, i32::MAX) => format!("int, from {min}"),
        Kind::Int(min, max) => format!("int, {min} to {max}"),
        Kind::Long(i64::MIN, i64::MAX) => "long".to_owned(),
        Kind::Long(min, i64::MAX) => format!("long, from {min}"),
        Kind::Long(min, max) => format!("long, {min} to {max}"),
        Kind::PemText => "secret PEM text".to_owned(),
        Kind::OneOf(choices) => code(choices.iter().copied()),
        Kind::AnyOf(choices) => format!("any of {}", code(choices.iter().copied())),
        other => other.expected(),
    }
}
