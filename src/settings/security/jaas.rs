//! One entry of Java's login configuration: `MODULE FLAG KEY="VALUE" ... ;`.
//!
//! It holds passwords, so no error quotes any of it.

use regex::Regex;

use crate::settings::Secret;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
/// A comment, a value in either kind of quotes, a bare word, or any other character.
const TOKEN: &str = r#"(?s)//[^\n]*|/\*.*?\*/|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s="';]+)|(\S)"#;

pub(super) struct Jaas {
    pub module: String,
    /// A repeated key has its last value.
    pub options: indexmap::IndexMap<String, Secret>,
}

#[derive(PartialEq)]
enum Token<'a> {
    Word(String),
    Mark(&'a str),
}

impl Jaas {
    pub fn parse(text: &str) -> Result<Jaas, &'static str> {
        let pattern = Regex::new(TOKEN).expect("the pattern is valid");
        let tokens = pattern.captures_iter(text).filter_map(|found| {
            let quoted = found.get(1).or(found.get(2)).map(|it| unescape(it.as_str()));
            let word = quoted.or(found.get(3).map(|it| it.as_str().to_owned()));
            word.map(Token::Word).or(found.get(4).map(|it| Token::Mark(it.as_str())))
        });
        let tokens: Vec<Token> = tokens.collect();
        let Some((Token::Mark(";"), tokens)) = tokens.split_last() else {
            return Err(
                "it must end with a semicolon; if it goes on over several lines, end each with a backslash",
            );
        };
        let (module, options) = match tokens {
            [Token::Word(module), Token::Word(flag), options @ ..]
                if FLAGS.contains(&&*flag.to_lowercase()) =>
            {
                (module.clone(), options)
            }
            _ => return Err("it must begin with a login module and the word required"),
        };
        let options = options.chunks(3).map(|option| match option {
            [Token::Word(key), Token::Mark("="), Token::Word(value)] => {
                Ok((key.clone(), Secret(value.clone())))
            }
            _ => Err("expected one login module, with each option as KEY=\"VALUE\""),
        });
        Ok(Jaas { module, options: options.collect::<Result<_, _>>()? })
    }
}

fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\\' => characters.next().map(|escaped| match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
