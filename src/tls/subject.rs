//! A certificate's subject, spelt exactly as Java spells it, since ACLs written for Kafka hold such names.

use std::fmt::Write;

use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::{Encode, Tag, Tagged};
use x509_cert::name::Name;

/// Those of RFC 2253. Any other attribute, an email address too, is shown as its number and its bytes.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(super) fn spell(name: &Name) -> String {
    let parts = name.iter_rdn().map(|part| Vec::from_iter(part.iter().map(spell_attribute)).join("+"));
    let mut parts = Vec::from_iter(parts);
    parts.reverse();
    parts.join(",")
}

fn spell_attribute(attribute: &AttributeTypeAndValue) -> String {
    let (number, bytes) = (attribute.oid.to_string(), attribute.value.value());
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map(|(_, keyword)| *keyword);
    let text = match attribute.value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String => {
            str::from_utf8(bytes).ok().map(str::to_owned)
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            encoding_rs::UTF_16BE.decode_without_bom_handling_and_without_replacement(bytes).map(String::from)
        }
        _ => None,
    };
    let mut spelt = format!("{}=", keyword.unwrap_or(&number));
    let Some(text) = text.filter(|_| keyword.is_some()) else {
        spelt.push('#');
        attribute.value.to_der().iter().flatten().for_each(|byte| _ = write!(spelt, "{byte:02x}"));
        return spelt;
    };
    let blanks = [' ', '\r'];
    let inside = text.len() - text.trim_start_matches(blanks).len()..text.trim_end_matches(blanks).len();
    for (at, character) in text.char_indices() {
        if character == '\0' {
            spelt.push_str("\\00");
            continue;
        }
        if ",=+<>#;\"\\".contains(character) || !inside.contains(&at) {
            spelt.push('\\');
        }
        spelt.push(character);
    }
    spelt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_spelt_as_java_spells_it() {
        for (written, spelt) in [
            ("CN=alice,OU=ops,O=Example,L=Köln,ST=NRW,C=DE", "CN=alice,OU=ops,O=Example,L=Köln,ST=NRW,C=DE"),
            ("UID=7,DC=example,DC=com", "UID=7,DC=example,DC=com"),
            (r"CN=a\,CN\=admin#1\ ", r"CN=a\,CN\=admin\#1\ "),
            ("CN=a+OU=b", "CN=a+OU=b"),
            ("1.2.840.113549.1.9.1=#1603614062,CN=a", "1.2.840.113549.1.9.1=#1603614062,CN=a"),
        ] {
            assert_eq!(spell(&written.parse().unwrap()), spelt);
        }
    }
}
