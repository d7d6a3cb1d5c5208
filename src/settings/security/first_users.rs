//! The SCRAM users that a broker without any starts with, written as for `kafka-storage.sh format --add-scram`.

use regex::Regex;

use super::Mechanism;
use crate::scram::{Hash, ITERATIONS};
use crate::settings::values::Values;
use crate::settings::{Secret, SettingsError};

pub(super) const FIRST_USERS: &str = "sasl.scram.initial.users";
const EXPECTED: &str = "expected SCRAM-SHA-256 or SCRAM-SHA-512, then =[name=NAME,password=PASSWORD], with double \
                        quotes around a value that holds a comma or a bracket, and iterations from 4096 to 16384 if any";

#[derive(Clone, Debug)]
pub struct FirstUser {
    pub name: String,
    pub hash: Hash,
    pub password: Secret,
    pub iterations: u32,
}

pub fn read(values: &Values) -> Result<Vec<FirstUser>, SettingsError> {
    let users = values.text(FIRST_USERS).map_or(Some(Vec::new()), parse);
    users.ok_or_else(|| values.invalid(FIRST_USERS, EXPECTED))
}

fn parse(mut text: &str) -> Option<Vec<FirstUser>> {
    let opening = Regex::new(r"^[\s,]*([\w-]+)=\[").expect("the pattern is valid");
    let field = Regex::new(r#"^\s*(\w+)=(?:"([^"]+)"|([^",\]]+))([,\]])"#).expect("the pattern is valid");
    let mut users = Vec::new();
    while !text.is_empty() {
        let found = opening.captures(text)?;
        let Ok(Mechanism::Scram(hash)) = Mechanism::named(&found[1]) else { return None };
        text = &text[found[0].len()..];
        let (mut name, mut password, mut iterations) = (None, None, *ITERATIONS.start());
        loop {
            let found = field.captures(text)?;
            let value = found.get(2).or(found.get(3))?.as_str().to_owned();
            match &found[1] {
                "name" => name = Some(value),
                "password" => password = Some(Secret(value)),
                "iterations" => iterations = value.parse().ok().filter(|count| ITERATIONS.contains(count))?,
                _ => return None,
            }
            text = &text[found[0].len()..];
            if &found[4] == "]" {
                break;
            }
        }
        users.push(FirstUser { name: name?, hash, password: password?, iterations });
    }
    Some(users)
}
