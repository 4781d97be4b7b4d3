//! When a schedule fires: at the times of a cron expression in a time zone, or at a fixed interval.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{Timestamp, tz::TimeZone};

use crate::protocol::Time;

const MAX_CRON_BYTES: usize = 200;

#[derive(Debug, Clone, serde_with::SerializeDisplay)]
pub enum Timing {
    /// With no zone, it follows the machine's.
    Cron(Box<Cron>, Option<TimeZone>),
    Interval(Duration),
}

impl Timing {
    pub fn cron(expression: &str, zone: Option<&str>) -> Result<Self, String> {
        if expression.len() > MAX_CRON_BYTES {
            return Err(format!("`cron` is longer than {MAX_CRON_BYTES} bytes"));
        }
        // With this rule `30 2,14 * * *` keeps both of its times on the days when the clocks change, as in cron.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
        let cron = parser.parse(expression).map_err(|error| {
            format!(
                "`{expression}` is not a cron expression ({error}); \
                 write minute, hour, day, month and weekday, like \"0 7 * * 1-5\""
            )
        })?;
        if cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), true).is_err() {
            return Err(format!("no date fits the cron expression `{expression}`"));
        }
        let find_zone = |name: &str| {
            TimeZone::get(name.trim()).map_err(|_| {
                format!("this machine's tzdata has no time zone `{name}`; write a name like Europe/Paris or UTC")
            })
        };
        Ok(Self::Cron(Box::new(cron), zone.map(find_zone).transpose()?))
    }

    /// The first time after `now`. An interval is counted from `start`, so a late firing does not shift the later ones.
    pub fn next_after(&self, now: Time, start: Time) -> Option<Time> {
        match self {
            Self::Cron(cron, zone) => {
                let second = Timestamp::from_second(now.timestamp().as_second()).ok()?;
                let local = second.to_zoned_datetime(zone.clone().unwrap_or_else(TimeZone::system));
                let next = cron.find_next_occurrence(&local, false).ok()?;
                Some(Time(next.timestamp().as_microsecond()))
            }
            Self::Interval(interval) => {
                let passed = now.since(start).as_micros() / interval.as_micros();
                Some(Time(start.0 + ((passed + 1) * interval.as_micros()) as i64))
            }
        }
    }
}

impl std::fmt::Display for Timing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Cron(cron, None) => write!(f, "{}", cron.as_str()),
            Self::Cron(cron, Some(zone)) => write!(f, "{} {}", cron.as_str(), zone.iana_name().unwrap_or("UTC")),
            Self::Interval(interval) => write!(f, "every {} s", interval.as_secs_f64()),
        }
    }
}

impl PartialEq for Timing {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}
