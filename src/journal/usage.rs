//! The index of model usage: a row for each second, agent, model and trigger.
//!
//! Its rows outlive pruned runs, so that dropping history changes no report and frees no budget.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use rusqlite::{Connection, params};

use super::{JournalReader, JournalResult};
use crate::{protocol::*, state::UsageEntry};

/// Counts are stored as floats, which cannot overflow whatever a provider reports, and are exact up to 2^53.
const ADD_TO_ROW: &str = "ON CONFLICT DO UPDATE SET requests = requests + excluded.requests,
    input = input + excluded.input, output = output + excluded.output, cached = cached + excluded.cached,
    cost = cost + excluded.cost, unpriced = unpriced + excluded.unpriced";

fn second_of(time: Time) -> i64 {
    time.0.div_euclid(1_000_000)
}

/// Neighbouring entries that belong to the same row are written as one.
pub(super) fn index(connection: &Connection, entries: &[UsageEntry]) -> rusqlite::Result<()> {
    static INSERT: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| format!("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) {ADD_TO_ROW}"));
    for entries in entries.chunk_by(|one, next| row_key(one) == row_key(next)) {
        let (mut input, mut output, mut cached, mut cost) = (0.0, 0.0, 0.0, 0.0);
        for UsageEntry { usage, .. } in entries {
            input += usage.input as f64;
            output += usage.output as f64;
            cached += usage.cached as f64;
            cost += if usage.cost.is_finite() { usage.cost } else { 0.0 };
        }
        let (requests, unpriced) = (entries.len() as f64, entries.iter().filter(|it| it.is_unpriced).count() as f64);
        let (second, agent, model, trigger, name) = row_key(&entries[0]);
        let values = params![second, agent, model, trigger, requests, input, output, cached, cost, unpriced, name];
        connection.prepare_cached(&INSERT)?.execute(values)?;
    }
    Ok(())
}

fn row_key(entry: &UsageEntry) -> (i64, &str, &str, &str, &str) {
    (second_of(entry.at), &entry.agent, &entry.model, &entry.trigger, &entry.model_name)
}

/// Merges the rows before `before` into quarters of an hour, which is fine enough for the days of every time zone.
pub(super) fn compact(connection: &Connection, before: Time) -> rusqlite::Result<()> {
    let rows = "FROM usage WHERE second < ?1 AND second % 900 != 0";
    let merge = format!(
        "INSERT INTO usage SELECT second - second % 900, agent, model, trigger_kind, requests, input, output, cached, cost,
         unpriced, model_name {rows} {ADD_TO_ROW}"
    );
    connection.execute(&merge, [second_of(before)])?;
    connection.execute(&format!("DELETE {rows}"), [second_of(before)]).map(drop)
}

impl JournalReader {
    /// The usage in `period`, by the values of `groups`. Days are those of `zone`.
    pub fn usage(
        &self,
        period: Period,
        groups: &[UsageGroup],
        zone: &TimeZone,
    ) -> JournalResult<BTreeMap<Vec<String>, UsageTotal>> {
        let mut totals = BTreeMap::<Vec<String>, UsageTotal>::new();
        let mut key = vec![String::new(); groups.len()];
        // Rows come in order of time, so the date is worked out once a day.
        let (mut date, mut next_day) = (String::new(), i64::MIN);
        let seconds = [second_of(period.since), period.until.map_or(i64::MAX, second_of)];
        self.query_all("SELECT * FROM usage WHERE second >= ? AND second < ?", seconds, |row| {
            for (group, value) in groups.iter().zip(&mut key) {
                value.clear();
                value.push_str(match group {
                    UsageGroup::Agent => row.get_ref(1)?.as_str()?,
                    UsageGroup::Model => row.get_ref(2)?.as_str()?,
                    UsageGroup::ModelName => row.get_ref(10)?.as_str()?,
                    UsageGroup::Trigger => row.get_ref(3)?.as_str()?,
                    UsageGroup::Day => {
                        let second: i64 = row.get(0)?;
                        if second >= next_day {
                            (date, next_day) = day_of(second, zone);
                        }
                        &date
                    }
                });
            }
            let count = |column: usize| row.get::<_, f64>(column).map(|count| count as u64);
            let usage = Usage { input: count(5)?, output: count(6)?, cached: count(7)?, cost: row.get(8)? };
            let total = UsageTotal { requests: count(4)?, unpriced: count(9)?, usage };
            match totals.get_mut(&key) {
                Some(sum) => *sum += total,
                None => _ = totals.insert(key.clone(), total),
            }
            Ok(())
        })?;
        Ok(totals)
    }
}

/// The date of a second, and the second at which the next day starts.
fn day_of(second: i64, zone: &TimeZone) -> (String, i64) {
    let time = Time(second.saturating_mul(1_000_000)).timestamp().to_zoned_datetime(zone.clone());
    let next = time.tomorrow().and_then(|tomorrow| tomorrow.start_of_day());
    (time.date().to_string(), next.map_or(second, |next| next.timestamp().as_second()))
}
