//! The shape of a table row, and the check of a value against its row.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::{connections, offset_reset, secret};

/// The keys that were set on one topic, group or broker while it ran, each with its value as given.
pub type Overrides = BTreeMap<String, String>;

/// One key of a broker, a topic, a group or a metrics subscription.
#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    pub name: &'static str,
    /// Other names for the same key.
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub help: &'static str,
    pub effect: Effect,
    /// Whether a broker key can be changed while the broker runs.
    pub is_dynamic: bool,
    /// Whether it is described only once it is set.
    pub is_hidden: bool,
    /// Whether one listener can have its own value.
    pub is_per_listener: bool,
    /// The broker keys that a topic key falls back to, strongest first, each with the factor that
    /// converts it to the topic key's unit.
    pub fallbacks: &'static [(&'static str, i64)],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Applied,
    /// A number of copies, lowered to the one that a lone broker holds.
    Capped,
    /// Checked and reported back, since tools expect that, but it changes nothing.
    Inert,
}

impl Setting {
    const fn row(name: &'static str, kind: Kind, default: Option<&'static str>) -> Self {
        let (effect, is_dynamic, is_hidden, is_per_listener) = (Effect::Applied, false, false, false);
        Self {
            name,
            aliases: &[],
            kind,
            default,
            help: "",
            effect,
            is_dynamic,
            is_hidden,
            is_per_listener,
            fallbacks: &[],
        }
    }

    pub const fn new(name: &'static str, kind: Kind, default: &'static str) -> Self {
        Self::row(name, kind, Some(default))
    }

    pub const fn optional(name: &'static str, kind: Kind) -> Self {
        Self::row(name, kind, None)
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn fallbacks(self, fallbacks: &'static [(&'static str, i64)]) -> Self {
        Self { fallbacks, ..self }
    }

    pub const fn capped(self) -> Self {
        Self { effect: Effect::Capped, ..self }
    }

    pub const fn inert(self, help: &'static str) -> Self {
        Self { effect: Effect::Inert, help, ..self }
    }

    pub const fn dynamic(self) -> Self {
        Self { is_dynamic: true, ..self }
    }

    pub const fn hidden(self) -> Self {
        Self { is_hidden: true, ..self }
    }

    pub const fn per_listener(self) -> Self {
        Self { is_per_listener: true, ..self }
    }

    /// Whether its value is never shown.
    pub fn is_secret(&self) -> bool {
        self.kind.value_type() == ValueType::Password
    }

    /// The one spelling of a value that a client gave, or a message that says what was expected.
    pub fn check(&self, text: &str) -> Result<String, String> {
        self.kind
            .normalize(text)
            .ok_or_else(|| self.invalid(text, &format!("expected {}", self.kind.expected())))
    }

    pub fn invalid(&self, text: &str, why: &str) -> String {
        let shown = if self.is_secret() { secret::HIDDEN.to_owned() } else { bare(text) };
        format!("Invalid value {shown} for configuration {}: {why}", self.name)
    }

    pub fn spellings(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }
}

/// The values that a key takes. Bounds are inclusive.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Boolean,
    /// From 1 up.
    Short,
    Int(i32, i32),
    Long(i64, i64),
    /// From 0 to 1.
    Ratio,
    Double,
    Text,
    Secret,
    /// Also a secret, as in Kafka.
    PemText,
    Path,
    OneOf(&'static [&'static str]),
    List,
    /// A list without an empty item.
    Names,
    /// A path that Kafka types as a list.
    Directories,
    AnyOf(&'static [&'static str]),
    /// From 1 to 9, or -1.
    GzipLevel,
    /// `PARTITION:BROKER` pairs, or `*`.
    Replicas,
    /// `IP_ADDRESS:COUNT` pairs.
    AddressCounts,
    /// Where a share group starts.
    OffsetReset,
}

pub(super) const fn int_from(min: i32) -> Kind {
    Kind::Int(min, i32::MAX)
}

pub(super) const fn long_from(min: i64) -> Kind {
    Kind::Long(min, i64::MAX)
}

/// A key's type. The discriminant is its code in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ValueType {
    Unknown = 0,
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Password = 9,
}

impl Kind {
    pub fn value_type(self) -> ValueType {
        match self {
            Self::Boolean => ValueType::Boolean,
            Self::Secret | Self::PemText => ValueType::Password,
            Self::Short => ValueType::Short,
            Self::Int(..) | Self::GzipLevel => ValueType::Int,
            Self::Long(..) => ValueType::Long,
            Self::Ratio | Self::Double => ValueType::Double,
            Self::Text | Self::Path | Self::OneOf(_) | Self::OffsetReset | Self::AddressCounts => {
                ValueType::String
            }
            Self::List | Self::Names | Self::Directories | Self::AnyOf(_) | Self::Replicas => ValueType::List,
        }
    }

    /// The one spelling of `text` that is stored and described, or `None` if it is not valid.
    pub fn normalize(self, text: &str) -> Option<String> {
        let text = text.trim();
        let integer = |min: i64, max: i64| {
            text.parse()
                .ok()
                .filter(|number| (min..=max).contains(number))
                .map(|number: i64| number.to_string())
        };
        match self {
            Self::Boolean => text.to_ascii_lowercase().parse().ok().map(|flag: bool| flag.to_string()),
            Self::Short => integer(1, i16::MAX.into()),
            Self::Int(min, max) => integer(min.into(), max.into()),
            Self::Long(min, max) => integer(min, max),
            Self::GzipLevel => integer(1, 9).or_else(|| integer(-1, -1)),
            Self::Ratio => text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).map(java_double),
            Self::Double => text.parse().ok().filter(|number: &f64| number.is_finite()).map(java_double),
            Self::OffsetReset => offset_reset::look_back_ms(text).map(|_| text.to_owned()),
            Self::AddressCounts => {
                items(text).all(|item| connections::address_count(item).is_some()).then(|| text.to_owned())
            }
            Self::Names => checked_list(text, |item| !item.is_empty()),
            Self::Text | Self::Secret => Some(text.to_owned()),
            // Otherwise the rest of it was taken for keys, which a warning would print.
            Self::PemText => (text.is_empty() || text.contains("-----END ")).then(|| text.to_owned()),
            // A control character in a path is a backslash that the properties format took for an escape.
            Self::Path | Self::Directories => {
                (!text.is_empty() && !text.contains(char::is_control)).then(|| text.to_owned())
            }
            Self::OneOf(choices) => choices.contains(&text).then(|| text.to_owned()),
            Self::List => Some(items(text).collect::<Vec<_>>().join(",")),
            Self::AnyOf(choices) => checked_list(text, |item| choices.contains(&item)),
            Self::Replicas if text == "*" => Some(text.to_owned()),
            Self::Replicas => checked_list(text, |item| {
                let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
                item.is_empty()
                    || item.split_once(':').is_some_and(|(left, right)| digits(left) && digits(right))
            }),
        }
    }

    /// The valid values in words, to follow "expected".
    pub fn expected(self) -> String {
        match self {
            Self::Boolean => "true or false".to_owned(),
            Self::Short => Self::Long(1, i16::MAX.into()).expected(),
            Self::Int(min, max) => Self::Long(min.into(), max.into()).expected(),
            Self::Long(i64::MIN, i64::MAX) => "a whole number".to_owned(),
            Self::Long(min, i64::MAX) => format!("a whole number from {min} up"),
            Self::Long(min, max) => format!("a whole number from {min} to {max}"),
            Self::GzipLevel => "a whole number from 1 to 9, or -1".to_owned(),
            Self::Ratio => "a number from 0 to 1".to_owned(),
            Self::Double => "a number".to_owned(),
            Self::OffsetReset => "latest, earliest, or by_duration: and a duration such as PT1H".to_owned(),
            Self::Names => "a list with commas and no empty item".to_owned(),
            Self::AddressCounts => "a list of IP_ADDRESS:COUNT".to_owned(),
            Self::Text => "text".to_owned(),
            Self::Secret => "secret text".to_owned(),
            Self::PemText => "PEM text, with a backslash at the end of each line but the last".to_owned(),
            Self::Path | Self::Directories => "a path".to_owned(),
            Self::OneOf(choices) => format!("one of {}", choices.join(", ")),
            Self::List => "a list with commas".to_owned(),
            Self::AnyOf(choices) => format!("a list of any of {}", choices.join(", ")),
            Self::Replicas => "a list of PARTITION:BROKER, or *".to_owned(),
        }
    }
}

/// The items of a comma-separated list, without blanks around them and without empty ones.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// As Java prints a number, since tools compare the text.
fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

fn checked_list(text: &str, is_valid: impl Fn(&str) -> bool) -> Option<String> {
    let distinct: indexmap::IndexSet<&str> = text.split(',').map(str::trim).collect();
    (text.is_empty() || distinct.iter().all(|item| is_valid(item)))
        .then(|| Vec::from_iter(distinct).join(","))
}

/// Text from a user, quoted, escaped and short enough for one line of a log or a reply.
pub(super) fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    if secret::is_inside(text) {
        return secret::HIDDEN.to_owned();
    }
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// As `quoted`, but a plain word goes without the quotes.
pub(super) fn bare(text: &str) -> String {
    let quoted = quoted(text);
    let is_word = !text.is_empty() && !text.contains([' ', ',']) && quoted.len() == text.len() + 2;
    if is_word { text.to_owned() } else { quoted }
}

/// Converts a value that `Kind::normalize` has accepted.
pub(super) fn typed<T: FromStr>(value: &str) -> T {
    value.parse().ok().expect("a row's bounds fit the field that it fills")
}
