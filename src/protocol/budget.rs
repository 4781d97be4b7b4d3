//! The periods that the cluster's budgets cover, and an operator's decision to go over one.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Time, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum BudgetPeriod {
    Daily,
    Monthly,
}

impl BudgetPeriod {
    /// The midnight at which the period that holds `now` began.
    pub fn start(self, now: Time, zone: &TimeZone) -> Time {
        let today = zone.to_datetime(now.timestamp()).date();
        let first = if self == Self::Monthly { today.first_of_month() } else { today };
        first.to_zoned_datetime(zone.clone()).map_or(now, |start| Time(start.timestamp().as_microsecond()))
    }
}

/// For the rest of one period, only what is used beyond `spent` counts against the budget.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BudgetRenewal {
    pub period: BudgetPeriod,
    pub start: Time,
    pub spent: Usage,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_start_at_local_midnight_across_daylight_saving() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let time = |text: &str| Time(text.parse::<jiff::Timestamp>().unwrap().as_microsecond());
        for (period, now, start) in [
            (BudgetPeriod::Daily, "2026-03-29T21:59:59Z", "2026-03-28T23:00:00Z"),
            (BudgetPeriod::Daily, "2026-03-29T22:00:00Z", "2026-03-29T22:00:00Z"),
            (BudgetPeriod::Monthly, "2026-03-31T21:59:59Z", "2026-02-28T23:00:00Z"),
            (BudgetPeriod::Monthly, "2026-03-31T22:00:00Z", "2026-03-31T22:00:00Z"),
        ] {
            assert_eq!(period.start(time(now), &zone), time(start), "{now}");
        }
    }
}
