//! Looks after the state folder while the engine serves: drops old history, and warns when the disk is nearly full.

use std::time::Duration;

use tokio::{sync::oneshot, time::Instant};

use super::Engine;
use crate::{
    config::RetentionConfig,
    engine::budget,
    journal::{JournalError, JournalReader, RetentionPlan},
    protocol::Time,
};

const DISK_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// Making a plan reads the whole journal.
const RETENTION_INTERVAL: Duration = Duration::from_secs(600);
/// How often the engine looks whether a plan is ready.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long held tasks may go on waiting after a budget's period has ended.
const BUDGET_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const LOW_DISK_BYTES: u64 = 500_000_000;

#[derive(Default)]
pub struct Retention {
    /// The settings of the last plan, so that new ones take effect at once.
    config: RetentionConfig,
    next_plan: Option<Instant>,
    planning: Option<oneshot::Receiver<Result<RetentionPlan, JournalError>>>,
    next_disk_check: Option<Instant>,
    is_disk_low: bool,
}

impl Engine {
    /// When the engine must wake for retention or for a budget, though nothing else happens.
    pub(super) fn next_upkeep(&self) -> Option<Instant> {
        if self.retention.planning.is_some() {
            Some(Instant::now() + POLL_INTERVAL)
        } else if budget::holds_tasks(&self.cx) {
            Some(Instant::now() + BUDGET_CHECK_INTERVAL)
        } else {
            self.retention.next_disk_check
        }
    }

    /// Must not be called while a run is being read for a request, since that run might be dropped.
    pub(super) fn keep_retention(&mut self) {
        if !self.scheduler.runs.drives_all() {
            return;
        }
        let (now, config) = (Instant::now(), self.cx.cluster.retention);
        if self.retention.next_disk_check.is_none_or(|due| due <= now) {
            self.retention.next_disk_check = Some(now + DISK_CHECK_INTERVAL);
            self.check_disk();
        }
        let retention = &mut self.retention;
        if let Some(planning) = &mut retention.planning {
            if !self.cx.journal.can_apply_retention() {
                return;
            }
            match planning.try_recv() {
                Err(oneshot::error::TryRecvError::Empty) => return,
                Ok(plan) if retention.config == config => self.apply_plan(plan),
                _ => {}
            }
            self.retention.planning = None;
        }
        let retention = &mut self.retention;
        let is_due = retention.config != config || retention.next_plan.is_none_or(|due| due <= now);
        if is_due && config != RetentionConfig::default() {
            let ((sender, receiver), path) = (oneshot::channel(), self.queries.journal_path.clone());
            (retention.config, retention.next_plan) = (config, Some(now + RETENTION_INTERVAL));
            retention.planning = Some(receiver);
            tokio::task::spawn_blocking(move || {
                let (days, size) = (config.max_age_days.map(u32::from), config.max_size_mb.map(u32::from));
                let _ =
                    sender.send(JournalReader::open(&path).and_then(|it| it.plan_retention(days, size, Time::now())));
            });
        }
    }

    fn apply_plan(&mut self, plan: Result<RetentionPlan, JournalError>) {
        let applied = plan.and_then(|plan| {
            if plan.is_empty() {
                return Ok(());
            }
            // There may be more to drop, or a run of this plan is in use again.
            self.retention.next_plan = None;
            if plan.runs.iter().any(|run| self.cx.state.runs.contains_key(run)) {
                return Ok(());
            }
            tracing::info!(runs = plan.runs.len(), "retention drops old history");
            self.cx.journal.apply_retention(plan)
        });
        if let Err(error) = applied {
            self.retention.next_plan = Some(Instant::now() + RETENTION_INTERVAL);
            self.cx.warn_cluster(&format!("Old history could not be dropped: {error}"));
        }
    }

    fn check_disk(&mut self) {
        let Ok(disk) = rustix::fs::statvfs(&self.queries.journal_path) else { return };
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // A small disk, such as a container's, is not nearly full just because it is small.
        let is_low = free < LOW_DISK_BYTES && disk.f_bavail < disk.f_blocks / 10;
        if is_low && !self.retention.is_disk_low {
            let text = format!(
                "The state folder's disk has only {} MB free, and no call can start once it is full. \
                 Free some space, or set `retention` in the cluster file.",
                free / 1_000_000
            );
            tracing::warn!("{text}");
            self.cx.warn_cluster(&text);
        }
        self.retention.is_disk_low = is_low;
    }
}
