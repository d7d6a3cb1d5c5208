//! Times, and places in a partition, as people type them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::client::Place;

/// Here a number is an offset, so milliseconds since 1970 take an `@`.
pub fn parse_place(text: &str) -> Result<Place, &'static str> {
    let number = |text: &str| text.parse().ok().filter(|_| text.bytes().all(|it| it.is_ascii_digit()));
    let place = match text.trim() {
        "start" | "earliest" | "beginning" => Some(Place::Start),
        "end" | "latest" => Some(Place::BeforeEnd(0)),
        text if let Some(count) = text.strip_prefix("end-") => number(count).map(Place::BeforeEnd),
        text if let Some(time_ms) = text.strip_prefix('@') => number(time_ms).map(Place::Time),
        text if text.parse::<i128>().is_ok() => number(text).map(Place::Offset),
        text => parse_time(text).ok().map(Place::Time),
    };
    place.ok_or(
        "expected start, end, end-100, an offset, a time such as -2h or 2026-03-01T09:30, or @MILLISECONDS",
    )
}

/// Milliseconds since 1970. A date or time without an offset is in UTC.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    time_ms(text.trim(), Timestamp::now())
        .ok_or("expected now, a time such as -2h, 2026-03-01 or 2026-03-01T09:30:00+01:00, or milliseconds since 1970")
}

fn time_ms(text: &str, now: Timestamp) -> Option<i64> {
    let time = match text.strip_prefix('@').unwrap_or(text).parse() {
        Ok(time_ms @ 0..) => return Some(time_ms),
        _ if text == "now" => now,
        _ if text.starts_with(['-', '+']) => {
            ZonedDateTime::new(now, TimeZone::UTC).checked_add(text.parse::<Span>().ok()?).ok()?.timestamp()
        }
        _ => text.parse().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?)).ok()?,
    };
    Some(time.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_never_guessed() {
        let places =
            ["start", "end", "end-5", "17", "@17", "1970-01-02"].map(|text| parse_place(text).unwrap());
        let (end, day_ms) = (Place::BeforeEnd(0), 86_400_000);
        assert_eq!(
            places,
            [Place::Start, end, Place::BeforeEnd(5), Place::Offset(17), Place::Time(17), Place::Time(day_ms)]
        );
        for text in ["", "-5", "+5", "2h", "end-", "end--5", "end+5", "@-5", "99999999999999999999"] {
            assert!(parse_place(text).is_err(), "{text}");
        }
    }

    #[test]
    fn each_form_is_read_and_nothing_else() {
        const NOW_MS: i64 = 1_772_323_200_000;
        let read = |text| time_ms(text, Timestamp::from_millisecond(NOW_MS).unwrap());
        let forms = [
            ("now", 0),
            ("1772323200001", 1),
            ("@1772323200001", 1),
            ("-2h", -7_200_000),
            ("-1d30s", -86_430_000),
            ("+5m", 300_000),
            ("2026-03-01", 0),
            ("2026-03-01 00:01", 60_000),
            ("2026-03-01T00:00:00.25Z", 250),
            ("2026-03-01T01:00:00+01:00", 0),
        ];
        for (text, after_ms) in forms {
            assert_eq!(read(text), Some(NOW_MS + after_ms), "{text}");
        }
        for text in ["", "2h", "-5", "yesterday", "2026-02-30", "-99999999999d"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
