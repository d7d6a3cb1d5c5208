//! Times as people type them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

/// Milliseconds since 1970. A date or time without an offset is in UTC.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    time_ms(text.trim(), Timestamp::now())
        .ok_or("expected now, a time such as -2h, 2026-03-01 or 2026-03-01T09:30:00+01:00, or milliseconds since 1970")
}

fn time_ms(text: &str, now: Timestamp) -> Option<i64> {
    let time = match text.parse() {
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
    fn each_form_is_read_and_nothing_else() {
        const NOW_MS: i64 = 1_772_323_200_000;
        let read = |text| time_ms(text, Timestamp::from_millisecond(NOW_MS).unwrap());
        let forms = [
            ("now", 0),
            ("1772323200001", 1),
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
