//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name.

use regex::{Captures, Regex};

use crate::settings::schema::quoted;

const RULE: &str = r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)";
/// An escaped character, or a group by its number or name, as Java writes them in a replacement.
const REFERENCE: &str = r"\\(.)|\$(\d)|\$\{(\w+)\}";

#[derive(Clone, Debug)]
pub struct PrincipalRules(Vec<Rule>);

#[derive(Clone, Debug)]
enum Rule {
    Default,
    Rewrite { pattern: Regex, replacement: String, change_case: fn(&str) -> String },
}

impl PrincipalRules {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let [rule, reference] = [RULE, REFERENCE].map(|it| Regex::new(it).expect("the pattern is valid"));
        let (mut rest, mut rules) = (if text.is_empty() { "DEFAULT" } else { text }, Vec::new());
        while !rest.is_empty() {
            let expected = || format!("expected DEFAULT or RULE:PATTERN/REPLACEMENT/ at {}", quoted(rest));
            let found = rule.captures(rest).ok_or_else(expected)?;
            rest = &rest[found[0].len()..];
            let Some(source) = found.get(1).map(|it| it.as_str()) else {
                rules.push(Rule::Default);
                continue;
            };
            let pattern =
                Regex::new(source).and_then(|_| Regex::new(&format!("^(?:{source})$"))).map_err(|_| {
                    format!(
                        "{} is no valid pattern; look-around and back references are not supported",
                        quoted(source)
                    )
                })?;
            let replacement =
                reference.replace_all(&found[2], |it: &Captures| match it.get(2).or(it.get(3)) {
                    Some(group) => format!("${{{}}}", group.as_str()),
                    None => it[1].replace('$', "$$"),
                });
            let change_case = match &found[3] {
                "L" => str::to_lowercase,
                "U" => str::to_uppercase,
                _ => str::to_owned,
            };
            rules.push(Rule::Rewrite { pattern, replacement: replacement.into(), change_case });
        }
        Ok(Self(rules))
    }

    /// `None` if no rule matches, or the name would be empty.
    pub fn name_of(&self, subject: &str) -> Option<String> {
        let name = self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.to_owned()),
            Rule::Rewrite { pattern, replacement, change_case } => {
                let mut name = String::new();
                pattern.captures(subject)?.expand(replacement, &mut name);
                Some(change_case(&name))
            }
        });
        name.filter(|name| !name.is_empty())
    }
}
