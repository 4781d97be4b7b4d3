//! Reads the value of `--since`.

use jiff::{Span, Timestamp, ZonedDateTime, civil::DateTime};

use crate::protocol::Time;

pub fn parse_since(text: &str) -> Result<Time, String> {
    let time = resolve(text.trim(), &ZonedDateTime::now()).map_err(|_| {
        "write a length of time such as 30m, 12h, 7d or 2w, a date such as 2026-03-01, or `today`".to_owned()
    })?;
    Ok(Time(time.as_microsecond()))
}

fn resolve(text: &str, now: &ZonedDateTime) -> Result<Timestamp, jiff::Error> {
    let lower = text.to_lowercase();
    let time = match lower.as_str() {
        "today" => now.start_of_day()?,
        "yesterday" => now.yesterday()?.start_of_day()?,
        _ if let Ok(span) = lower.parse::<Span>() => now.checked_sub(span.abs())?,
        _ if let Ok(timestamp) = text.parse() => return Ok(timestamp),
        _ => text.parse::<DateTime>()?.to_zoned_datetime(now.time_zone().clone())?,
    };
    Ok(time.timestamp())
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn lengths_count_back_from_now_and_dates_are_local() {
        let now = "2026-03-10T12:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(TimeZone::fixed(offset(2)));
        for (text, expected) in [
            ("30m", "2026-03-10T11:30:00Z"),
            ("7d", "2026-03-03T12:00:00Z"),
            ("7D", "2026-03-03T12:00:00Z"),
            ("2 weeks ago", "2026-02-24T12:00:00Z"),
            ("1mo", "2026-02-10T12:00:00Z"),
            ("Today", "2026-03-09T22:00:00Z"),
            ("yesterday", "2026-03-08T22:00:00Z"),
            ("2026-03-01", "2026-02-28T22:00:00Z"),
            ("2026-03-01 09:30", "2026-03-01T07:30:00Z"),
            ("2026-03-01T09:30:00Z", "2026-03-01T09:30:00Z"),
        ] {
            assert_eq!(resolve(text, &now).unwrap().to_string(), expected, "{text}");
        }
        for text in ["", "7", "soon", "2026-13-01", "99999999999d"] {
            assert!(resolve(text, &now).is_err(), "{text}");
        }
    }
}
