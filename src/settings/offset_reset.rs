//! The values of `share.auto.offset.reset`.

use std::sync::LazyLock;

use regex::Regex;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// How far back from now a group starts: `None` is the end, and `i64::MAX` the start. The outer `None` is an
/// invalid value.
pub(super) fn look_back_ms(text: &str) -> Option<Option<i64>> {
    match text {
        "latest" => Some(None),
        "earliest" => Some(Some(i64::MAX)),
        _ => duration_ms(text.strip_prefix("by_duration:")?).map(Some),
    }
}

/// The part of ISO 8601 that Java's `Duration` reads. Any part may have a sign, but the sum may not be negative.
fn duration_ms(text: &str) -> Option<i64> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let part = |unit| format!(r"(?:([-+]?\d+){unit})?");
        let (days, hours, minutes) = (part("D"), part("H"), part("M"));
        let form =
            format!(r"(?i-u)^([-+]?)P{days}(?:T{hours}{minutes}(?:([-+]?\d+)(?:[.,](\d{{0,9}}))?S)?)?$");
        Regex::new(&form).expect("the pattern is valid")
    });
    let parts = FORM.captures(text).filter(|_| !text.ends_with(['P', 'p', 'T', 't']))?;
    let part = |number| parts.get(number).map_or("0", |part| part.as_str());
    let mut nanos =
        format!("{:0<9}", part(6)).parse::<i128>().ok()? * if part(5).starts_with('-') { -1 } else { 1 };
    for (number, unit_seconds) in [(2, 86_400), (3, 3600), (4, 60), (5, 1)] {
        nanos += i128::from(part(number).parse::<i64>().ok()?.checked_mul(unit_seconds)?) * NANOS_PER_SECOND;
    }
    let nanos = if part(1) == "-" { -nanos } else { nanos };
    (nanos >= 0).then(|| (nanos / 1_000_000).try_into().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_java_reads_them() {
        for (text, ms) in [("P2D", 172_800_000), ("pt1h-30m", 1_800_000), ("PT0,25S", 250), ("-PT-1S", 1000)]
        {
            assert_eq!(duration_ms(text), Some(ms), "{text}");
        }
        for text in ["", "P", "P1DT", "P1Y", "-PT1S", "PT-0.5S", "P9223372036854775807D"] {
            assert_eq!(duration_ms(text), None, "{text}");
        }
    }
}
