//! The time on an event, and periods as people write them for `--since`, `--until` and the usage view.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::{Span, Timestamp, ToSpan, ZonedDateTime, civil::DateTime};
use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64))
    }

    /// Zero if the clock was set back in between.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_micros(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    /// As `YYYY-MM-DD`.
    pub fn utc_date(self) -> String {
        self.timestamp().strftime("%F").to_string()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub since: Time,
    /// The first moment after it. `None` if it goes on until now.
    pub until: Option<Time>,
}

impl Period {
    pub fn since(since: Time) -> Self {
        Self { since, until: None }
    }

    /// Only `yesterday`, `last week` and `last month` have an end.
    pub fn parse(text: &str) -> Result<Self, String> {
        resolve(text.trim(), &ZonedDateTime::now()).map_err(|_| {
            "write a length of time such as 12h, 7d or 2w, a date such as 2026-03-01, `today` or `last week`".to_owned()
        })
    }
}

/// The start of the period that the text names.
pub fn parse_time(text: &str) -> Result<Time, String> {
    Period::parse(text).map(|period| period.since)
}

fn resolve(text: &str, now: &ZonedDateTime) -> Result<Period, jiff::Error> {
    let time = |timestamp: Timestamp| Time(timestamp.as_microsecond());
    let monday = now.checked_sub(now.weekday().to_monday_zero_offset().days())?;
    let lower = text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let (first_day, day_after) = match lower.as_str() {
        "today" => (now.clone(), None),
        "yesterday" => (now.yesterday()?, Some(now.clone())),
        "this week" => (monday, None),
        "last week" => (monday.checked_sub(1.week())?, Some(monday)),
        "this month" => (now.first_of_month()?, None),
        "last month" => (now.checked_sub(1.month())?.first_of_month()?, Some(now.first_of_month()?)),
        _ => {
            let start = match (lower.parse::<Span>(), text.parse::<Timestamp>()) {
                (Ok(span), _) => now.checked_sub(span.abs())?.timestamp(),
                (_, Ok(timestamp)) => timestamp,
                _ => text.parse::<DateTime>()?.to_zoned_datetime(now.time_zone().clone())?.timestamp(),
            };
            return Ok(Period::since(time(start)));
        }
    };
    let midnight = |day: ZonedDateTime| day.start_of_day().map(|start| time(start.timestamp()));
    Ok(Period { since: midnight(first_day)?, until: day_after.map(midnight).transpose()? })
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    /// A Tuesday.
    fn now() -> ZonedDateTime {
        "2026-03-10T12:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(TimeZone::fixed(offset(2)))
    }

    #[test]
    fn lengths_count_back_from_now_and_dates_are_local() {
        for (text, expected) in [
            ("30m", "2026-03-10T11:30:00Z"),
            ("7d", "2026-03-03T12:00:00Z"),
            ("7D", "2026-03-03T12:00:00Z"),
            ("2 weeks ago", "2026-02-24T12:00:00Z"),
            ("1mo", "2026-02-10T12:00:00Z"),
            ("Today", "2026-03-09T22:00:00Z"),
            ("this week", "2026-03-08T22:00:00Z"),
            ("this month", "2026-02-28T22:00:00Z"),
            ("2026-03-01", "2026-02-28T22:00:00Z"),
            ("2026-03-01 09:30", "2026-03-01T07:30:00Z"),
            ("2026-03-01T09:30:00Z", "2026-03-01T09:30:00Z"),
        ] {
            let Period { since, until } = resolve(text, &now()).unwrap();
            assert_eq!((since.timestamp().to_string().as_str(), until), (expected, None), "{text}");
        }
        for text in ["", "7", "soon", "2026-13-01", "99999999999d"] {
            assert!(resolve(text, &now()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_past_day_week_or_month_ends_where_the_present_one_starts() {
        for (text, expected) in [
            ("yesterday", ["2026-03-08T22:00:00Z", "2026-03-09T22:00:00Z"]),
            ("Last  week", ["2026-03-01T22:00:00Z", "2026-03-08T22:00:00Z"]),
            ("last month", ["2026-01-31T22:00:00Z", "2026-02-28T22:00:00Z"]),
        ] {
            let Period { since, until } = resolve(text, &now()).unwrap();
            assert_eq!([since, until.unwrap()].map(|time| time.timestamp().to_string()), expected, "{text}");
        }
    }
}
