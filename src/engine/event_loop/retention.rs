//! Looks after the state folder while the engine serves: drops old history, and warns when the disk is nearly full.

use std::time::Duration;

use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::Instant,
};

use super::Engine;
use crate::{
    config::RetentionConfig,
    engine::period_budgets,
    journal::{self, DiskSpace, EventStore, JournalError, JournalReader, RetentionLimits, RetentionPlan},
    protocol::Time,
};

const DISK_CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// Making a plan reads the whole journal.
const MAX_PLAN_INTERVAL: Duration = Duration::from_secs(600);
const MIN_PLAN_INTERVAL: Duration = Duration::from_secs(1);
/// The time between two steps of a round, so that other work goes on.
const STEP_INTERVAL: Duration = Duration::from_millis(50);
/// How long held tasks may go on waiting after a budget's period has ended.
const BUDGET_CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// The engine waits while a plan is applied, so a long history is dropped in several rounds.
const MAX_EVENTS_PER_ROUND: usize = 20_000;
/// On a full disk, a round has only the room that the reserve held.
const MAX_EVENTS_ON_FULL_DISK: usize = 2_000;
/// Unless the disk is low, this much of the journal's file may stay unused, since new events will fill it.
const SPARE_PERCENT: u32 = 25;

#[derive(Default)]
pub struct Retention {
    /// The settings of the last plan, so that new ones take effect at once.
    config: RetentionConfig,
    next_plan: Option<Instant>,
    /// The round that is under way, and when it may take its next step.
    round: Option<(Round, Instant)>,
    next_disk_check: Option<Instant>,
    is_disk_low: bool,
    is_unwritable: bool,
}

enum Round {
    Planning(oneshot::Receiver<Result<RetentionPlan, JournalError>>),
    /// It waits for the writer to be free.
    Planned(RetentionPlan),
    Shrinking,
}

impl Engine {
    /// When the engine must wake for retention or for a budget, though nothing else happens.
    pub(super) fn next_upkeep(&self) -> Option<Instant> {
        let retention = &self.retention;
        let step = retention.round.as_ref().map(|(_, due)| *due);
        let plan = retention.next_plan.filter(|_| step.is_none() && retention.config.drops_history());
        let for_retention =
            [step, plan, retention.next_disk_check].map(|due| due.filter(|_| self.scheduler.runs.drives_all));
        let for_budget = period_budgets::holds_tasks(&self.cx).then(|| Instant::now() + BUDGET_CHECK_INTERVAL);
        for_retention.into_iter().flatten().chain(for_budget).min()
    }

    /// Must not be called while a run is being read for a request, since that run might be dropped.
    pub(super) fn keep_retention(&mut self) {
        if !self.scheduler.runs.drives_all {
            return;
        }
        let (now, config) = (Instant::now(), self.cx.cluster.retention);
        let is_unwritable = matches!(self.cx.journal.error(), Some(JournalError::Unwritable { .. }));
        let was_unwritable = std::mem::replace(&mut self.retention.is_unwritable, is_unwritable);
        if (is_unwritable && !was_unwritable) || self.retention.next_disk_check.is_none_or(|due| due <= now) {
            self.retention.next_disk_check = Some(now + DISK_CHECK_INTERVAL);
            self.check_disk();
        }
        let retention = &mut self.retention;
        if retention.config != config {
            (retention.config, retention.next_plan, retention.round) = (config, None, None);
        }
        if let Some((round, _)) = retention.round.take_if(|(_, due)| *due <= now) {
            match self.take_step(round) {
                Ok(Some(round)) => self.retention.round = Some((round, Instant::now() + STEP_INTERVAL)),
                Ok(None) => {}
                Err(error) => {
                    self.retention.next_plan = Some(now + MAX_PLAN_INTERVAL);
                    self.cx.warn_cluster(&format!("Old history could not be dropped: {error}"));
                }
            }
        }
        let retention = &self.retention;
        if config.drops_history() && retention.round.is_none() && retention.next_plan.is_none_or(|due| due <= now) {
            self.retention.next_plan = Some(now + config.min_age_seconds.0.clamp(MIN_PLAN_INTERVAL, MAX_PLAN_INTERVAL));
            self.retention.round = Some((self.start_planning(config), now + STEP_INTERVAL));
        }
    }

    fn start_planning(&self, config: RetentionConfig) -> Round {
        let ((sender, receiver), path) = (oneshot::channel(), self.queries.journal_path.clone());
        tokio::task::spawn_blocking(move || {
            let is_full = DiskSpace::at(&path).is_some_and(DiskSpace::is_nearly_full);
            let limits = RetentionLimits {
                max_age_days: config.max_age_days.map(u32::from),
                max_size_mb: config.max_size_mb.map(u32::from),
                min_age: config.min_age_seconds.0,
                max_events: if is_full { MAX_EVENTS_ON_FULL_DISK } else { MAX_EVENTS_PER_ROUND },
            };
            let _ =
                sender.send(JournalReader::open(&path).and_then(|reader| reader.plan_retention(&limits, Time::now())));
        });
        Round::Planning(receiver)
    }

    /// Returns what is left of the round.
    fn take_step(&mut self, round: Round) -> Result<Option<Round>, JournalError> {
        let is_writer_free = self.cx.journal.can_apply_retention();
        Ok(match round {
            // Only a lack of room can be cured here.
            _ if self.cx.journal.error().is_some() && !self.retention.is_unwritable => None,
            Round::Planning(mut receiver) => match receiver.try_recv() {
                Err(TryRecvError::Empty) => Some(Round::Planning(receiver)),
                Err(TryRecvError::Closed) => None,
                Ok(plan) => Some(Round::Planned(plan?)),
            },
            // An earlier round may have been cut short before it shrank the file.
            Round::Planned(plan) if plan.is_empty() => (!self.retention.is_unwritable).then_some(Round::Shrinking),
            Round::Planned(plan) => {
                // This also makes room for a commit that has failed, which comes first.
                journal::release_reserve(&self.queries.journal_path);
                if !is_writer_free {
                    return Ok(Some(Round::Planned(plan)));
                }
                self.apply_plan(plan)?;
                Some(Round::Shrinking)
            }
            Round::Shrinking if self.retention.is_unwritable => None,
            Round::Shrinking if !is_writer_free => Some(Round::Shrinking),
            Round::Shrinking => {
                if self.cx.journal.shrink(if self.retention.is_disk_low { 0 } else { SPARE_PERCENT })? {
                    return Ok(Some(Round::Shrinking));
                }
                journal::keep_reserve(&self.queries.journal_path);
                None
            }
        })
    }

    fn apply_plan(&mut self, plan: RetentionPlan) -> Result<(), JournalError> {
        // Under steady work some run has always just expired, so only a backlog is a reason to plan again at once.
        if plan.is_partial {
            self.retention.next_plan = None;
        }
        if plan.runs.iter().any(|run| self.cx.state.runs.contains_key(run)) {
            return Ok(());
        }
        tracing::info!(runs = plan.runs.len(), "retention drops old history");
        self.cx.retention_rounds += 1;
        let drops_runs = !plan.runs.is_empty();
        self.cx.journal.apply_retention(plan)?;
        if drops_runs {
            self.copies.prune(&self.cx, self.queries.journal_path.clone());
        }
        Ok(())
    }

    fn check_disk(&mut self) {
        let Some(disk) = DiskSpace::at(&self.queries.journal_path) else { return };
        if disk.is_low() && !self.retention.is_disk_low {
            tracing::warn!("{}", disk.warning());
            self.cx.warn_cluster(&disk.warning());
        }
        self.retention.is_disk_low = disk.is_low();
        if self.retention.is_unwritable {
            self.retention.next_plan = None;
        } else if self.retention.round.is_none() {
            journal::keep_reserve(&self.queries.journal_path);
        }
    }
}
